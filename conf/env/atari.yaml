# @package _global_
defaults:
  - /domain: atari
