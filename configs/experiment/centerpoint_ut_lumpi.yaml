# @package _global_
# CenterPoint in the organisers' setting. It needs a GPU.
defaults:
  - second_ut_lumpi
  - override /model: centerpoint
  - override /model/head: heat_maps
  - _self_
