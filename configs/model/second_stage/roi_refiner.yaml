# A small sparse network on the points around each proposal.
defaults:
  - /model/loss@loss: quality_focal
  - _self_

_target_: lidar_sim2real.detection.second_stage.RoiRefiner
roi_widths: [32, 64, 96, 128]
hidden_width: 256
prior_logit: -1.0

# The region around a proposal, and the cells along each of its sides.
grid_size: 24
length_scale: 1.15
margin_m: 0.9
below_m: 0.45
above_m: 0.8
sight_lines: true

# Detection.
passes: 2
repeat_weight: 0.5 # of the second pass, against the first
mirror_repeats: true
min_repeat_quality: 0.02 # fainter boxes get only the first pass
trusted_quality: 0.0 # a fainter proposal lowers its result's quality

# Training.
jittered_share: 0.7 # of the labels, added to the proposals as noisy boxes
centre_noise: 0.06
size_noise: 0.07
assigner:
  _target_: lidar_sim2real.detection.assigners.IouAssigner
  min_iou: 0.2
loss:
  quality_weight: 1.0
  focal_gamma: 0.0
  iou_weight: 1.0
  quality_offset: -0.4 # from 0 at IoU 0.25 to 1 at 0.875, so that scores also rank the good boxes
  quality_slope: 1.6
