# @package _global_
defaults:
  - /domain: mdp
  - _self_

env:
  task: six_arms
  published_q_max: 600000
prior:
  centre: middle
