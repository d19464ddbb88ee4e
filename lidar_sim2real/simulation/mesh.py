# ruff: noqa
from lidar_sim2real.simulation.assets.mesh import Mesh
