defaults:
  - common
  - training
  - _self_
