"""Hydra configs: one file per verb, and one folder per group."""
