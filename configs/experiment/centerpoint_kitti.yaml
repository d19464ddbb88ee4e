# @package _global_
# CenterPoint's recipe for KITTI: SECOND's, in batches of 8. It needs a GPU.
defaults:
  - second_kitti
  - override /model: centerpoint
  - override /augmentations: centerpoint
  - _self_

batch_size: 8
steps: 37120
