# @package _global_
# Dueling Double DQN (Wang et al. 2016).
defaults:
  - /family: deep
  - _self_

agent:
  name: dueling_double_dqn
  head: point
  double: true
  dueling: true
