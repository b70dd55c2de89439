# @package _global_
# 100 epochs, each of ten learning episodes and ten greedy ones.
steps: 100000
episode_steps: 100
eval_period: 1000
log_period: 1000
agent:
  step_exponent: 0.2  # the step size is n(s, a)^-step_exponent
