# @package _global_
env:
  domain: deep_sea
  size: 20
