# @package _global_
defaults:
  - /domain: gym
