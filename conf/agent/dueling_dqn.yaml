# @package _global_
# Dueling DQN (Wang et al. 2016).
defaults:
  - /family: deep
  - _self_

agent:
  name: dueling_dqn
  head: point
  dueling: true
