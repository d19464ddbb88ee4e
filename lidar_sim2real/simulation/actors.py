# ruff: noqa
from lidar_sim2real.simulation.world.actors import actor_boxes as hulls
