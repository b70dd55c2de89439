# @package _global_
# MMD-QN with Gaussian posteriors.
defaults:
  - /family: deep
  - _self_

agent:
  name: gaussian_mmd_qn
  head: gaussian
  barycenter: mmd  # mmd, wasserstein, mixture
  estimator: pe
  exploration: px
  delta: 0.1  # the upper bound is the 1 - delta quantile
  counts: null
