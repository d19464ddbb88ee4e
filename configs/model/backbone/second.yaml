# SECOND's sparse 3D encoder, of the model's first three widths, and its dense 2D network. It needs voxels.
_target_: lidar_sim2real.detection.dense_backbones.Second
