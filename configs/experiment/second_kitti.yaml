# @package _global_
# SECOND's published recipe for KITTI. It needs a GPU.
defaults:
  - pointpillars_kitti
  - override /model: second
  - override /augmentations: second
  - _self_

model:
  area_m: [0, -40, 70.4, 40]
