# @package _global_
# Slurm's code path on this machine, to try a sweep before sending it to a cluster. All runs start at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 1440
