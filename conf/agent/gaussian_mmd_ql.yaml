# @package _global_
# MMD Q-learning with Gaussian posteriors.
defaults:
  - /family: tabular
  - _self_

agent:
  name: gaussian_mmd_ql
  kind: gaussian
  barycenter: mmd  # Table 1; also mmd_std, wasserstein, and mixture, which is best on the paper's tasks
  estimator: oe  # me, oe, pe, my_module.function
  exploration: ox  # ox, px, epsilon, my_module.function
  delta: 0.1  # the upper bound is the 1 - delta quantile
  # For exploration=epsilon, which explores with the probability epsilon * n(s)^-epsilon_exponent.
  epsilon: 1.0
  epsilon_exponent: 0.2
