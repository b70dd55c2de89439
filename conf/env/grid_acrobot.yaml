# @package _global_
# The Hamiltonian paper's acrobot: 625 states and 10 actions.
defaults:
  - /domain: system
  - _self_

env:
  name: grid_acrobot
  factory: mmdrl.tabular.hamiltonian.systems.acrobot
