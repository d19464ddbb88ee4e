# @package _global_
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    n_trials: 20
    n_jobs: 1 # trials proposed at a time; raise it to match a parallel launcher
    max_failure_rate: 1.0 # a failed trial never ends the search
    sampler:
      seed: 0
