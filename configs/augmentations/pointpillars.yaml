# PointPillars' on KITTI, in this order. The noise is its paper's, and the rest is OpenPCDet's.
pasting:
  _target_: lidar_sim2real.detection.objects.ObjectPasting
  counts: {car: 15, person: 15, bicycle: 15} # by kind or by class
  counts_own: false # true: a frame's own objects count towards those numbers
  min_points: 5
  margin_m: 0.0 # around a box, within which points belong to its object
object_noise:
  _target_: lidar_sim2real.detection.objects.ObjectNoise
  deviation_m: [0.25, 0.25, 0.25]
  max_turn_deg: 9.0
  tries: 100
flip:
  _target_: lidar_sim2real.detection.augmentations.RandomFlip
  probability: 0.5
rotation:
  _target_: lidar_sim2real.detection.augmentations.UniformRotation
  max_deg: 45.0
scaling:
  _target_: lidar_sim2real.detection.augmentations.RandomScaling
  low: 0.95
  high: 1.05
order:
  _target_: lidar_sim2real.detection.augmentations.RandomOrder
