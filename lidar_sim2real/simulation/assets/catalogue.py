"""Numbered shapes. Each is a pure function of its name and number, and is built once per process."""

import zlib
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets import buildings, plants, props, riders, vehicles
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh

ROAD_USERS: dict[str, Callable[[Generator], Asset]] = {
    make.__name__: make
    for make in (
        vehicles.car, vehicles.small_van, vehicles.van, vehicles.truck, vehicles.bus,
        riders.person, riders.bicycle, riders.motorcycle,
    )
}  # fmt: skip
SCENERY: dict[str, Callable[[Generator], Mesh]] = {
    make.__name__: make
    for make in (
        buildings.building, buildings.wall, buildings.fence, buildings.guard_rail, buildings.hedge,
        plants.bush, plants.conifer, plants.tree, plants.sapling, plants.tall_grass,
        props.pole, props.sign, props.bollard, props.litter_bin, props.cabinet, props.bench, props.shelter,
        props.container, props.bicycle_rack, props.planter, props.barrier, props.cafe_table, props.mound,
        props.oddment, riders.parked_bicycle, riders.parked_motorcycle,
    )
}  # fmt: skip
# The median hull of each kind. Label conventions scale their boxes from these.
TYPICAL_SIZE_M = {
    "car": (4.35, 1.79, 1.50),
    "small_van": (4.30, 1.78, 1.79),
    "van": (5.25, 1.97, 2.20),
    "truck": (8.50, 2.46, 3.20),
    "bus": (11.6, 2.50, 3.40),
    "person": (0.63, 0.60, 1.72),
    "bicycle": (1.70, 0.65, 1.75),
    "motorcycle": (1.95, 0.74, 1.69),
}
VARIANTS = 500


def _seeded(name: str, number: int) -> Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), number])


@cache
def road_user(kind: str, number: int) -> Asset:
    return ROAD_USERS[kind](_seeded(kind, number))


@cache
def scenery(name: str, number: int) -> tuple[Mesh, np.ndarray]:
    """A shape, and the bounds of what stands in a road user's way: its part below head height."""
    mesh = SCENERY[name](_seeded(name, number))
    low = mesh.vertices[:, 2] < max(1.6, mesh.vertices[:, 2].min() + 0.1)
    return mesh, mesh.with_vertices(mesh.vertices[low]).bounds()
