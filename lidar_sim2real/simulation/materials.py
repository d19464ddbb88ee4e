# ruff: noqa
from lidar_sim2real.simulation.assets.materials import Material
