# @package _global_
# A narrow PointPillars with wide pillars, for one core.
defaults:
  - baseline_sparse_unet
  - override /model: pointpillars
  - _self_

model:
  cell_m: 0.32
  widths: [32, 48, 64]
  encoder: {floor_m: -3.0, span_m: 4.8, width: 32}
  backbone: {layers: [2, 3, 3], upsampled_width: 32}
  post_processing: {min_score: 0.02}
learning_rate: 0.01 # narrow layers start with larger weights
steps: 5200
