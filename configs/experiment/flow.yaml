# @package _global_
# The shipped flow network.
defaults:
  - override /model: flow
  - override /site: street
  - override /augmentations: none
  - _self_

task: flow
steps: 4200
