# What every verb's root config includes. A verb's own options and their defaults stand in its function's signature.
defaults:
  - _self_
  - logger: csv
  - sweeper: null
  - launcher: null
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none

maximize: null # the score that ranks a sweep's runs
minimize: null
show: null # the scores that a sweep's table shows, with their intervals

hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
  output_subdir: null # each run writes its own config.yaml
  job:
    chdir: false
