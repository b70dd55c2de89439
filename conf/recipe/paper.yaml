# @package _global_
# The published protocol.
recipe: paper
