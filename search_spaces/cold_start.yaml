# The scenarios of Zhao et al. 2020, with their target: few learners, short histories, and both, against the LSTM.
# Each seed draws its own learners, the same for both models; the test students never change.
# The courses are simulated at the paper's sizes, which leaves three test students each; the cohort has 200.
# course2a and course2b have one skill each. On other data, cold_start.skill keeps one skill at a time.
target: knowledge_state
cold_start.epochs: 30
train.learning_rate: 0.003

search:
  data: [simulated-cohort, simulated-course1, simulated-course2a, simulated-course2b]
  model.type: [dkt, antm]
  cold_start.learners: [2, 3, 10]
  cold_start.fraction: [0.1, 1.0]

seeds: [0, 1, 2, 3, 4]
