# The config groups of a training. The experiment comes last: it chooses among them, and sets the rest.
defaults:
  - model: null
  - optimizer: muon
  - scheduler: default
  - callbacks: default
  - trainer: default
  - augmentations: default
  - site@simulation.site: null
  - sensor@simulation.sensor: null
  - labels@simulation.labels: null
  - site: null # of a flow experiment
  - experiment: lumpi
