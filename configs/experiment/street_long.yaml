# @package _global_
# The shipped detector for a sensor on a vehicle: `street` on a schedule for a GPU.
defaults:
  - street
  - _self_

batch_size: 48
mixed_blocks: 12
cached_scenes: 0
steps: 12000
