# A quality focal loss, a smooth L1 box loss and cross-entropy for the class.
_target_: lidar_sim2real.detection.losses.DetectionLoss
quality_weight: 3.0
box_weight: 1.0
class_weight: 0.5
iou_weight: 0.0
focal_gamma: 2.0
quality_offset: 0.3 # a positive's target is quality_offset + quality_slope * IoU, within 0 to 1
quality_slope: 0.7
extra_positives: 10.0 # added to the normaliser
box:
  _target_: lidar_sim2real.detection.losses.RelativeBoxLoss
  centre_weight: 1.5
  size_weight: 1.0
  axis_weight: 0.2
  direction_weight: 0.04
  max_aspect: 3.0
  round_aspect: 1.8
  beta: 0.02
