# @package _global_
# The detector for a sensor on a vehicle.
defaults:
  - override /model: sparse_unet
  - override /site@simulation.site: street
  - override /sensor@simulation.sensor: kitti
  - override /labels@simulation.labels: physical
  - _self_

task: detection
variants: [{share: 0.8, sensor: random}]
sector_deg: 90
ground_error_m: 0.12
thinning: [0.7, 1.5]
steps: 14000
validation: {site: street} # whatever `simulation.site` becomes, so that a sweep's runs are scored alike
