defaults:
  - common
  - sensor: lumpi
  - _self_
