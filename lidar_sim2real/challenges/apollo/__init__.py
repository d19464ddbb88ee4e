"""The Apollo contest: detection and tracking from a sensor on a car."""

from lidar_sim2real.challenges.apollo.challenge import Apollo

__all__ = ["Apollo"]
