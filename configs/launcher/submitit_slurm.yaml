# @package _global_
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 720
    cpus_per_task: 8
    mem_gb: 32
    array_parallelism: 16
    max_num_timeout: 3 # a job that runs out of time is queued again, and training resumes
