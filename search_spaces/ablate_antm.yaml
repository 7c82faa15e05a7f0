# Which parts of ANTM earn their keep? For the verdicts: ktray compare results/ablate_antm
data: assist2009
model.type: antm
sequence_length: 50
train.min_gain: 2e-4  # The other controllers learn more slowly, and shouldn't be cut short.

ablate:
  no-memory: {model.memory: false}
  lstm-controller: {model.controller: lstm}
  feedforward-controller: {model.controller: feedforward}
  no-streak: {model.streak: 0}
  no-shift: {model.shift: false}
  no-gate: {model.gate: false}

seeds: [0, 1, 2]
