# @package _global_
defaults:
  - /domain: mdp
  - _self_

env:
  task: three_arms
  published_q_max: 30000
prior:
  centre: middle
