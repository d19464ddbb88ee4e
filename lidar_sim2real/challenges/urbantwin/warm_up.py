"""On a first run, another core compiles the kernels of an entry's later steps while the detector loads."""

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.jit import awaits_caching
from lidar_sim2real.metrics import transport
from lidar_sim2real.metrics.average_precision import rank
from lidar_sim2real.processes import start_in_background
from lidar_sim2real.simulation.assets.props import tripod
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.sensor.casting import Tracer, Viewpoint, into_world
from lidar_sim2real.simulation.sensor.rays import draw_scanner
from lidar_sim2real.simulation.sensor.returns import Surfaces


def start() -> None:
    """Its results arrive through the kernels' cache. Whatever isn't there in time is compiled as usual."""
    if awaits_caching(transport.bid):
        start_in_background(_compile)


def _compile() -> None:
    """In the order in which an entry needs them. The world's kernels come first of all, so they are left out."""
    rng = np.random.default_rng(0)
    _scan(rng)
    points = rng.random((100, 3), np.float32)
    estimate_ground(points)
    boxes = Boxes.of(np.ones((1, 7)), ["Car"])
    rank([(boxes, boxes)], 0.5)
    transport.wasserstein_distance(points, -points)


def _scan(rng: np.random.Generator) -> None:
    simulation = Simulation()
    rig = simulation.sensor
    scanner = draw_scanner(rng, rig.lidars[0], rig, density=0.01)
    surfaces = Surfaces(rng, simulation.site, rig)
    hits = Tracer(tripod(1), surfaces.transmission).trace(rng, *into_world(scanner.rays, Viewpoint.at_rest()))
    surfaces.returns(rng, scanner, slice(None), hits, np.ones(1), np.zeros(4), np.zeros(6))
