# The default model, with its defaults, on every fold of the five public benchmarks.
# For the others, add: --set 'search.model.type=[dkt, antm, logistic, bkt, skill_mean]'
search:
  data: [assist2009, assist2009-dkvmn, assist2015, simulated5, statics2011]

folds: all
