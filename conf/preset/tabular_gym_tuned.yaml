# @package _global_
steps: 1000000
eval_period: 10000
log_period: 10000
checkpoint_period: 1000000
agent:
  step_exponent: 0.35  # the step size is n(s, a)^-step_exponent
