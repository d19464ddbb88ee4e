# @package _global_
# The paper's network as a baseline: the same pairs as `flow`, for as long as `flow` takes on a CPU.
defaults:
  - flow
  - override /model: flow_paper
  - _self_

steps: 420
batch_size: 1
learning_rate: 0.001
