# @package _global_
# MMD Q-learning with particle posteriors.
defaults:
  - /family: tabular
  - _self_

agent:
  name: particle_mmd_ql
  kind: particle
  barycenter: mmd  # Table 1, the same rule as wasserstein; mixture is the true barycenter
  estimator: oe  # me, oe, pe, my_module.function
  exploration: ox  # ox, px, epsilon, my_module.function
  delta: 0.1  # the upper bound is the 1 - delta quantile
  # For exploration=epsilon, which explores with the probability epsilon * n(s)^-epsilon_exponent.
  epsilon: 1.0
  epsilon_exponent: 0.2
  particles: 20
