# @package _global_
# Q-learning that explores with the probability epsilon * n(s)^-epsilon_exponent.
defaults:
  - /family: tabular
  - _self_

agent:
  name: q_learning
  kind: epsilon_greedy
  epsilon: 1.0
  epsilon_exponent: 0.2
