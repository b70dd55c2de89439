# @package _global_
# Double DQN (van Hasselt et al. 2016).
defaults:
  - /family: deep
  - _self_

agent:
  name: double_dqn
  head: point
  double: true
