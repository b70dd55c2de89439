# @package _global_
defaults:
  - /domain: mdp
  - _self_

env:
  task: chain
  published_q_max: 400
prior:
  centre: middle
