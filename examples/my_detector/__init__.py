"""A backbone, a head, an augmentation and a data set that live outside lidar-sim2real."""
