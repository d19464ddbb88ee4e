# @package _global_
defaults:
  - quick
  - override /model/backbone: shallow
  - override /model/head: car_anchor
  - _self_

model:
  extra_channels: 1 # the encoder sees intensity too
augmentations:
  jitter:
    _target_: my_detector.augmentation.PointJitter
    deviation_m: 0.02
labelled:
  _target_: my_detector.data_set.JsonLabels
  folder: data
labelled_share: 0.2
steps: 200
