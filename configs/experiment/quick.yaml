# @package _global_
# The street detector, trained for a few minutes.
defaults:
  - street
  - _self_

variants: [{share: 0.3, sensor: random}]
steps: 1200
