# The models that cold_start_prior.yaml is set beside: each learns from the real learners alone.
search:
  data: [assist2009, assist2015]
  model.type: [skill_mean, logistic, bkt, dkt, antm]
  cold_start.learners: [3, 13, 100, 1000, null]  # null is all

seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
