# ruff: noqa
from lidar_sim2real.simulation.world.environment import SPAWN_POINT as SPOT, ActorGroup as Group, Environment as Stage
