"""KITTI Flow 2015, estimated from the raw drives' scans."""

from lidar_sim2real.challenges.kitti_flow.challenge import KittiFlow

__all__ = ["KittiFlow"]
