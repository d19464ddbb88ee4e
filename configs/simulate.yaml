defaults:
  - common
  - site: lumpi
  - sensor: null # by default, the site's own
  - labels: null
  - _self_
