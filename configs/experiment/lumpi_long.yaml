# @package _global_
# The shipped detector for roadside rigs: the street detector, fine-tuned on a schedule for a GPU.
defaults:
  - lumpi
  - _self_

start_from: street
batch_size: 12
mixed_blocks: 6
cached_scenes: 0
steps: 3000
