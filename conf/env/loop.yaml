# @package _global_
defaults:
  - /domain: mdp
  - _self_

env:
  task: loop
  published_q_max: 40
prior:
  centre: middle
