# A sparse U-Net over pillars above the ground, and a second stage on each box's points.
defaults:
  - encoder: height_bins
  - backbone: sparse_unet
  - coder: residual
  - head: anchor_free
  - assigner: footprint
  - loss: quality_focal
  - second_stage: roi_refiner
  - post_processing: box_voting
  - _self_

cautious_ground: true
# A full sweep has hundreds of faint proposals, which cost a fifth of the time and add under 0.005 to mAP.
second_stage:
  min_repeat_quality: 0.15
post_processing:
  faint_quality: 0.12
  faint_share: 0.25
  # The share of boxes of each quality that reach IoU 0.5, in simulation.
  score_curve: [[0, 0], [0.14, 0.08], [0.25, 0.27], [0.5, 0.78], [0.65, 0.94], [1, 1]]
  confusable_classes: [[Car, SmallVan, Van, Truck, Bus], [Bicycle, Motorcycle]]
