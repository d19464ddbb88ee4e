# PointPillars with a centre head. 0.2 m pillars out to 51.2 m are the usual 512 × 512.
defaults:
  - encoder: pillar_net
  - backbone: pointpillars
  - coder: residual
  - head: centre
  - assigner: centre
  - loss: focal
  - second_stage: null
  - post_processing: box_voting
  - _self_

widths: [64, 128, 256]
reach_m: 51.2
post_processing:
  confusable_classes: [[Car, SmallVan, Van, Truck, Bus], [Bicycle, Motorcycle]]
