# @package _global_
# The street detector, fine-tuned to the Apollo contest's sensor. It draws that contest's boxes by default.
defaults:
  - street
  - override /sensor@simulation.sensor: apollo
  - _self_

start_from: street
convention: apollo
variants: []
learning_rate: 0.002
steps: 2000
