# Applied in this order, and followed by the experiment's `thinning`.
flip:
  _target_: lidar_sim2real.detection.augmentations.RandomFlip
  probability: 0.5
rotation:
  _target_: lidar_sim2real.detection.augmentations.RandomRotation
  deviation_deg: 4.6
  reverse_probability: 0.3
  any_angle_probability: 0.1
scaling:
  _target_: lidar_sim2real.detection.augmentations.RandomScaling
  low: 0.975
  high: 1.025
