# @package _global_
defaults:
  - /domain: deep_sea
