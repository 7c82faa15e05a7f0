# Table 1 of Pan and Tezuka 2021: DKT with 0, 10 and 150 epochs of pre-training, at T = 20.
# It trains one LSTM layer with Adam, to finish on a laptop. table1_exact.yaml has the authors' recipe.
model.type: dkt
sequence_length: 20
overlap: 0  # as in the paper, each window starts from a blank history
train.weight_decay: 0

search:
  data: [assist2009-dkvmn, assist2015, simulated5, statics2011]
  pretrain.epochs: [0, 10, 150]

folds: all
