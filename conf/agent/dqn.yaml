# @package _global_
# DQN (Mnih et al. 2015).
defaults:
  - /family: deep
  - _self_

agent:
  name: dqn
  head: point
