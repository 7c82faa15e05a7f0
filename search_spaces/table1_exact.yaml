# Table 1 of Pan and Tezuka 2021 with the authors' own settings. It needs days of a GPU or a cluster.
# One difference remains: they drop what is left of a history after its last whole window; ktray keeps it.
model: {type: dkt, cell: lstm, layers: 2, hidden_size: 200, embedding_size: compressed, dropout: 0.6}
sequence_length: 20
overlap: 0
train:
  optimizer: sgd
  learning_rate: 0.1
  weight_decay: 0
  batch_size: 128
  max_epochs: 2000
  patience: 150
  min_gain: 0
  average: 0
  precision: float32
pretrain: {prior: endpoints, batch_size: 1, learning_rate: 0.1}

search:
  data: [assist2009-dkvmn, assist2015, simulated5, statics2011]
  pretrain.epochs: [0, 10, 150]

folds: all
