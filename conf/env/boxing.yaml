# @package _global_
defaults:
  - /domain: atari
  - _self_

env:
  game: boxing
