# SECOND's sparse 3D encoder and dense 2D network, with a centre head.
defaults:
  - encoder: mean_voxels
  - backbone: second
  - coder: residual
  - head: centre
  - assigner: centre
  - loss: focal
  - second_stage: null
  - post_processing: box_voting
  - _self_

cell_m: 0.1
widths: [16, 32, 64]
reach_m: 51.2
post_processing:
  confusable_classes: [[Car, SmallVan, Van, Truck, Bus], [Bicycle, Motorcycle]]
