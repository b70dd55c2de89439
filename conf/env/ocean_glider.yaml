# @package _global_
# The Hamiltonian paper's underwater glider: 15,625 states and 5 actions.
defaults:
  - /domain: system
  - _self_

env:
  name: ocean_glider
  factory: mmdrl.tabular.hamiltonian.systems.glider
  actions: 5
