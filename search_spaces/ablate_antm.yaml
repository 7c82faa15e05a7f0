# Which parts of ANTM earn their keep? For the verdicts: ktray compare results/ablate_antm
data: assist2009
model.type: antm
sequence_length: 50

ablate:
  no-memory: {model.memory: false}
  lstm-controller: {model.controller: lstm}
  feedforward-controller: {model.controller: feedforward}
  no-shift: {model.shift: false}
  no-gate: {model.gate: false}

seeds: [0, 1, 2]
