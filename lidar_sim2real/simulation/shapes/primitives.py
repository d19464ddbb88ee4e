# ruff: noqa
from lidar_sim2real.simulation.assets.primitives import sheet
from lidar_sim2real.simulation.sampling import pick, pick_weighted
