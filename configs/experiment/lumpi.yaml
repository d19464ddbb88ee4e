# @package _global_
# The detector for roadside rigs. LUMPI's test frames keep about a quarter of their points.
defaults:
  - override /model: sparse_unet_roadside
  - override /site@simulation.site: lumpi
  - override /sensor@simulation.sensor: lumpi
  - override /labels@simulation.labels: physical
  - _self_

task: detection
convention: lumpi
variants: [{share: 0.2, sensor: random_roadside}]
densities: [0.26, 0.26, 0.26, 0.26, 0.5, 1]
thinning: [0.65, 1]
frames_per_scene: 12
batch_size: 4
proposals: 64
cached_scenes: 70
steps: 9000
validation: {site: lumpi, densities: [0.26]}
