# What does each part of the default model add? For the verdicts: ktray compare results/ablate_ratchet
data: assist2009
model.type: ratchet

ablate:
  not-monotone: {model.monotone: false}
  no-items: {model.items: false}
  no-counts: {model.counts: false}
  no-averaging: {train.average: 0}

seeds: [0, 1, 2]
