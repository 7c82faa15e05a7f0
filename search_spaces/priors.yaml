# The pre-training paper's text trains on every step sequence (steps); its code, on the two ends (endpoints).
data: assist2009-dkvmn
model.type: dkt
sequence_length: 20
overlap: 0
train.weight_decay: 0

search:
  pretrain.epochs: [0, 10]
  pretrain.prior: [endpoints, steps]

seeds: [0, 1, 2]
