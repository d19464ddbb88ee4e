# SECOND's sparse 3D encoder, of the model's first three widths, and its dense 2D network. It needs voxels.
_target_: lidar_sim2real.detection.dense_backbones.Second
voxel_width: 128 # of the last sparse layer
bev_widths: [128, 256] # of the 2D network's levels
bev_layers: 5 # of each level, after its first
upsampled_width: 256 # of each level, before they are joined
upsampling: 1 # 2 halves the stride of 8 voxels
out_width: null # a number adds a layer that narrows the joined levels
