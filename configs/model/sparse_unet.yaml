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

post_processing:
  confusable_classes: [[Car, Truck]]
