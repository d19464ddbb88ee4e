# A sparse U-Net over pillars, of the model's widths and depth.
_target_: lidar_sim2real.detection.backbones.SparseUNet
