# What Hydra composes for a sweep. A verb's own options and defaults stand in its function's signature.
defaults:
  - _self_
  - sweeper: null
  - launcher: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

swept: {}

hydra:
  output_subdir: null
  job:
    chdir: false
