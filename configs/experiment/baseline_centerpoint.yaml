# @package _global_
# CenterPoint's head on the narrow SECOND, for one core.
defaults:
  - baseline_second
  - override /model: centerpoint
  - _self_

model:
  backbone: {bev_widths: [64], bev_layers: 4}
  head: {width: 24, branches: [8]}
