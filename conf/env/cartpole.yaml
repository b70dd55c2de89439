# @package _global_
defaults:
  - /domain: gym
  - _self_

env:
  id: CartPole-v1
