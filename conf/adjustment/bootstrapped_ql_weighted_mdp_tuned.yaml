# @package _global_
# The best of its grid in benchmarks/tabular_scores.py.
agent:
  step_exponent: 0.1
  update_probability: 1.0
