"""Shipped checkpoints, trained on synthetic data only."""
