"""The UrbanTwin Sim2Real challenge, with its tracks LUMPI and V2X-Real."""

from lidar_sim2real.challenges.urbantwin.challenge import UrbanTwin

__all__ = ["UrbanTwin"]
