"""What a LiDAR makes of the world: its rays, where they hit, and which of them return."""
