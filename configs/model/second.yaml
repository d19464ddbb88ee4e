# SECOND, as OpenPCDet has it. An experiment gives the published area and heights.
defaults:
  - encoder: mean_voxels
  - backbone: second
  - coder: anchor
  - head: anchors
  - assigner: max_iou
  - loss: anchors
  - second_stage: null
  - post_processing: nms
  - _self_

cell_m: 0.05
widths: [16, 32, 64]
reach_m: 51.2
