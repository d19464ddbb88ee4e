# @package _global_
# A narrow SECOND with large voxels, for one core.
defaults:
  - baseline_sparse_unet
  - override /model: second
  - _self_

model:
  cell_m: 0.16
  widths: [16, 16, 32]
  encoder: {floor_m: -3.0, span_m: 4.8, layers: 24}
  backbone: {voxel_width: 64, bev_widths: [64, 64], bev_layers: 2, upsampled_width: 32, upsampling: 2}
  post_processing: {min_score: 0.02}
optimizer: {min_width: 16}
learning_rate: 0.01 # narrow layers start with larger weights
steps: 4500
