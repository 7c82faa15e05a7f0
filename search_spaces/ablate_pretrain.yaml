# Does pre-training help DKT, and is there a better remedy? For the verdicts: ktray compare results/ablate_pretrain
data: assist2009
model.type: dkt
pretrain: {epochs: 10, prior: endpoints}

ablate:
  no-pretraining: {pretrain.epochs: 0}
  steps-prior: {pretrain.prior: steps}
  students-prior: {pretrain.prior: students}
  monotonic-loss-instead: {pretrain.epochs: 0, loss.monotonic: 0.1}
  dkt-plus-instead: {pretrain.epochs: 0, loss.reconstruction: 0.1, loss.waviness_l1: 0.003, loss.waviness_l2: 3.0}

seeds: [0, 1, 2]
