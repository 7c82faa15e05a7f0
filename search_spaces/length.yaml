# Figure 6 of Pan and Tezuka 2021: r1 and r2 against T, both as the probe's length and as the windows'.
data: assist2009-dkvmn
model.type: dkt
overlap: 0
train.weight_decay: 0

search:
  pretrain.epochs: [0, 10]
  sequence_length: [20, 100]
  probe.length: [5, 10, 20, 50, 100]
