# @package _global_
defaults:
  - /domain: mdp
