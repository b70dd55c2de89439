# @package _global_
# The Hamiltonian paper's cart-pole: 625 states and 10 actions.
defaults:
  - /domain: system
  - _self_

env:
  name: grid_cartpole
  factory: mmdrl.tabular.hamiltonian.systems.cartpole
