"""Optical flow from two LiDAR scans."""
