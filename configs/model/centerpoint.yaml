# CenterPoint's first stage, on the backbone that its authors use for KITTI: SECOND's, with one level and half the stride.
defaults:
  - encoder: mean_voxels
  - backbone: second
  - coder: centre
  - head: heat_maps
  - assigner: heat_maps
  - loss: heat_maps
  - second_stage: null
  - post_processing: nms
  - _self_

cell_m: 0.05
widths: [16, 32, 64]
reach_m: 51.2
backbone:
  bev_widths: [128]
  upsampling: 2
post_processing:
  max_candidates: 500
