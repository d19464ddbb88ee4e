# @package _global_
# The street detector, fine-tuned to the Apollo contest's sensor and to its labels, which hug the visible points.
defaults:
  - street
  - override /sensor@simulation.sensor: apollo
  - override /labels@simulation.labels: apollo
  - _self_

start_from: street
variants: []
learning_rate: 0.002
steps: 2000
