# Tune DKT: sample settings, prune the poor ones early, and confirm the best on fresh seeds and all folds.
# Then train the winner with: ktray train results/tune/best.yaml
data: simulated
model.type: dkt

search:
  train.learning_rate: {loguniform: [3e-4, 3e-2]}
  model.hidden_size: {logint: [16, 128]}
  model.dropout: {uniform: [0, 0.5]}
  model.cell: {choice: [lstm, gru]}

samples: 30
objective: valid_auc  # [valid_auc, r2] searches for both
confirm: 2
# time_budget: 10m
