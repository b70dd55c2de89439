# @package _global_
# Wasserstein Q-learning (Metelli et al. 2019) with particles.
defaults:
  - /family: deep
  - _self_

agent:
  name: particle_wqn
  head: particle
  particles: 10
  barycenter: wasserstein
  estimator: pe
  exploration: px
  delta: 0.1  # the upper bound is the 1 - delta quantile
