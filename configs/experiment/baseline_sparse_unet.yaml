# @package _global_
# Our own model on the data of the CPU-sized baselines: what lies up to 51 m ahead of KITTI's sensor, simulated.
# Each of the four has as many steps as fit into about 45 minutes on one core.
defaults:
  - override /model: sparse_unet
  - override /augmentations: simulated_ahead
  - override /site@simulation.site: street
  - override /sensor@simulation.sensor: kitti
  - override /labels@simulation.labels: kitti
  - _self_

task: detection
model:
  area_m: [0, -28.16, 51.2, 28.16]
  reach_m: 51.2
sector_deg: 90
thinning: [0.7, 1.5]
batch_size: 4
steps: 6000
validation: {site: street, frames: 800}
