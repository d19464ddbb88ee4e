# @package _global_
# SECOND in the organisers' setting. It needs a GPU.
defaults:
  - pointpillars_ut_lumpi
  - override /model: second
  - override /augmentations: second
  - _self_
