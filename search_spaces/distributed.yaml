# Each run is a Ray Train job on two workers: NCCL on GPUs (one each), gloo on CPUs.
# Two workers share every batch, so they give one worker's results. That pays only when a single run is
# too slow; for many small runs, one worker each is faster.
data: simulated
resources: {workers: 2}
train: {max_epochs: 20}
search:
  model.type: [dkt, antm]
  pretrain.epochs: [0, 10]
folds: [1]
seeds: [0]
