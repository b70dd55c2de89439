# @package _global_
defaults:
  - /domain: mdp
  - _self_

env:
  task: river_swim
  published_q_max: 70000
prior:
  centre: middle
