"""LiDAR perception trained without real labels."""
