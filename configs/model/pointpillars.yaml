# PointPillars, as OpenPCDet has it. An experiment gives the published area and heights.
defaults:
  - encoder: pillar_net
  - backbone: pointpillars
  - coder: anchor
  - head: anchors
  - assigner: max_iou
  - loss: anchors
  - second_stage: null
  - post_processing: nms
  - _self_

cell_m: 0.16
widths: [64, 128, 256]
reach_m: 51.2
