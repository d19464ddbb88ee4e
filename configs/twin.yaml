defaults:
  - common
  - sensor: null # by default, found from the frames
  - _self_
