# @package _global_
# Wasserstein Q-learning (Metelli et al. 2019) with Gaussian posteriors.
defaults:
  - /family: deep
  - _self_

agent:
  name: gaussian_wqn
  head: gaussian
  barycenter: wasserstein
  estimator: pe
  exploration: px
  delta: 0.1  # the upper bound is the 1 - delta quantile
  counts: null
