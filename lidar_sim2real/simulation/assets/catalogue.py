"""Numbered shapes. Each is a pure function of its name and number, and is built once per process."""

import zlib
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets import (
    buildings,
    cycles,
    lookalikes,
    lorries,
    people,
    plants,
    props,
    riders,
    vehicles,
)
from lidar_sim2real.simulation.assets.fleets import FLEETS
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh

ROAD_USERS: dict[str, Callable[[Generator], Asset]] = {
    **{name: partial(vehicles.light_vehicle, style=style) for name, style in vehicles.STYLES.items()},
    **{name: partial(lorries.lorry, style=style) for name, style in lorries.LORRIES.items()},
    **{name: partial(lorries.bus, style=style) for name, style in lorries.BUSES.items()},
    "walker": people.walker,
    "bystander": people.bystander,
    "stooper": people.stooper,
    "sitter": people.sitter,
    "cyclist": riders.cyclist,
    "cargo_cyclist": partial(riders.cyclist, cargo=True),
    "kick_scooter_rider": riders.kick_scooter_rider,
    "scooter_rider": partial(riders.motorcyclist, build=cycles.motor_scooter),
    "motorcyclist": partial(riders.motorcyclist, build=cycles.motorbike),
    "cargo_tricycle": partial(riders.three_wheeler, build=cycles.cargo_tricycle),
    "auto_rickshaw": partial(riders.three_wheeler, build=cycles.auto_rickshaw),
}
SCENERY: dict[str, Callable[[Generator], Mesh]] = {
    make.__name__: make
    for make in (
        buildings.building, buildings.wall, buildings.fence, buildings.guard_rail, buildings.hedge,
        plants.bush, plants.conifer, plants.tree, plants.sapling, plants.tall_grass,
        props.pole, props.sign, props.bollard, props.litter_bin, props.cabinet, props.bench, props.shelter,
        props.container, props.bicycle_stand, props.planter, props.barrier, props.cafe_table, props.mound,
        props.oddment, cycles.parked_bicycle, cycles.parked_motorcycle, cycles.parked_kick_scooter,
        lookalikes.short_sign, lookalikes.pillar, lookalikes.advertising_board, lookalikes.road_marker,
        lookalikes.hydrant, lookalikes.box_on_post, lookalikes.wheelie_bin, lookalikes.topiary,
    )
}  # fmt: skip
# The median hull of each kind in the European fleet, which sites draw by default. Conventions scale boxes from these.
TYPICAL_SIZE_M = {
    "car": (4.31, 1.76, 1.47),
    "small_van": (4.53, 1.80, 1.80),
    "van": (5.30, 1.97, 2.05),
    "truck": (7.80, 2.40, 3.20),
    "bus": (12.05, 2.52, 3.18),
    "person": (0.66, 0.59, 1.70),
    "bicycle": (1.74, 0.63, 1.74),
    "motorcycle": (1.93, 0.78, 1.65),
}
SCENERY_VARIANTS = 400
_VARIANTS_OF_KIND = {
    "car": 2000,
    "small_van": 150,
    "van": 200,
    "truck": 400,
    "bus": 100,
    "person": 1800,
    "bicycle": 500,
    "motorcycle": 400,
}
_FEWEST_VARIANTS = 12
# A kind's variants are shared among its shapes by how common they are.
ROAD_USER_VARIANTS = {
    name: max(round(_VARIANTS_OF_KIND[kind] * sum(weights) / sum(map(sum, fleet.values()))), _FEWEST_VARIANTS)
    for kind, fleet in FLEETS.items()
    for name, weights in fleet.items()
}


def _seeded(name: str, number: int) -> Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), number])


@cache
def road_user(name: str, number: int) -> Asset:
    return ROAD_USERS[name](_seeded(name, number))


@cache
def scenery(name: str, number: int) -> tuple[Mesh, np.ndarray]:
    """A shape, and the bounds of what stands in a road user's way: its part below head height."""
    mesh = SCENERY[name](_seeded(name, number))
    low = mesh.vertices[:, 2] < max(1.6, mesh.vertices[:, 2].min() + 0.1)
    return mesh, mesh.with_vertices(mesh.vertices[low]).bounds()
