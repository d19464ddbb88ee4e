# SECOND's: a focal loss, smooth L1 with the sine of the heading's error, and the direction's cross-entropy.
_target_: lidar_sim2real.detection.anchors.AnchorLoss
class_weight: 1.0
box_weight: 2.0
direction_weight: 0.2
focal_alpha: 0.25
focal_gamma: 2.0
beta: 0.1111 # where smooth L1 turns straight
