# @package _global_
# The UrbanTwin organisers' setting: trained on their synthetic UT-LUMPI alone, for the real LUMPI. It needs a GPU.
defaults:
  - pointpillars_kitti
  - override /model/head: anchors_lumpi
  - override /site@simulation.site: lumpi
  - override /sensor@simulation.sensor: lumpi
  - override /labels@simulation.labels: lumpi
  - _self_

labelled: UT-LUMPI
labelled_split: null
true_sizes: true # false: its vehicles keep 0.78 of their real size
model:
  area_m: [-40, -40, 40, 40]
  extra_channels: 0
  encoder: {span_m: 6.0}
augmentations:
  pasting:
    counts: {van: 5, truck: 5, bus: 5, motorcycle: 5}
    margin_m: 0.1
  object_noise: null # it would leave behind the points on a box's faces, which fit their objects exactly
thinning: [0.2, 1.2] # LUMPI's test frames keep a quarter of their points, and its other frames all
frames_per_scene: 8
mixed_blocks: 1
steps: 50000
validation: {reference_split: null}
