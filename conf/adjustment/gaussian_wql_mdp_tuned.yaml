# @package _global_
# The best of its grid in benchmarks/tabular_scores.py.
agent:
  delta: 0.3
