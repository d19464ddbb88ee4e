# Each site predicts a box relative to a cube that stands there.
_target_: lidar_sim2real.detection.heads.AnchorFreeHead
prior_logit: -2.0
reference_size_m: 2.0
reference_height_m: 0.9
