# @package _global_
# PointPillars' published recipe: 80 passes over the 3,712 frames of KITTI's training split. It needs a GPU.
defaults:
  - override /model: pointpillars
  - override /augmentations: pointpillars
  - override /optimizer: adamw
  - override /scheduler: one_cycle
  - override /site@simulation.site: street
  - override /sensor@simulation.sensor: kitti
  - override /labels@simulation.labels: kitti_3_classes
  - _self_

task: detection
labelled: kitti # with ImageSets/ and training/. null trains on simulated frames instead
labelled_split: train
labelled_share: 1
model:
  area_m: [0, -39.68, 69.12, 39.68]
  reach_m: 80
  extra_channels: 1
  encoder: {floor_m: -3.0, span_m: 4.0}
sector_deg: 90
repeats: 1
mixed_blocks: 4
batch_size: 4
steps: 74240
learning_rate: 0.003
weight_decay: 0.01
trainer: {precision: 32-true}
validation: {frames: 0, reference_split: val}
