# @package _global_
defaults:
  - /domain: system
