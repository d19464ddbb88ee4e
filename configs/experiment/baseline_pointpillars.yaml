# @package _global_
# The quick experiment's data and time on two cores, spent on PointPillars.
defaults:
  - quick
  - override /model: pointpillars
  - _self_

batch_size: 2
steps: 420
trainer: {workers: 0} # these networks need every core, and little data
validation: {frames: 400} # they are slow, and far behind
