# @package _global_
# The quick experiment's data and time on two cores, spent on SECOND.
defaults:
  - baseline_pointpillars
  - override /model: second
  - _self_

steps: 500
