# Should the made-up sequences come before the real data, be mixed into its first epochs, or follow it?
data: assist2009-dkvmn
model.type: dkt
sequence_length: 20
overlap: 0
train.weight_decay: 0

search:
  pretrain.epochs: [0, 10]
  pretrain.when: [before, during, after]

seeds: [0, 1, 2]
