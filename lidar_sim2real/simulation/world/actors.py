"""Road users at one instant, and how they are spawned and placed."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.geometry.iou import pair_iou
from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import ActorGroup

ACTOR = np.dtype(
    [
        ("id", "i8"),
        ("asset", "i8"),  # an index into the asset library
        ("group", "i8"),
        ("position", "f8", 3),  # the middle of its footprint, in the world
        ("heading", "f8"),
        ("slope", "f8", 2),  # of the ground that it is tilted to
        ("velocity", "f8", 3),
        ("yaw_rate", "f8"),
        ("scale", "f8", 3),  # a negative y mirrors it
        ("size", "f8", 3),
        ("shade", "f8"),  # multiplies the reflectivity of its paint or clothes
        ("label_draw", "f8"),  # decides, once for its whole track, between the classes that it may be given
    ]
)
SCALE_JITTER = (0.98, 1.02)  # once for the whole shape, and once for each axis
BLACK_VEHICLE_SHARE = 0.3
BLACK_LOG_SHADE = (-4.6, -2.3)
USUAL_LOG_SHADE = (-1.6, 0.6)
CROWD_SHARE = 0.06  # of the parties of people
CROWD_SIZE = (4, 14)
ALONE_SHARE = 0.62  # of the other parties
COMPANION_SPACING_M = (0.5, 0.85)
FACING_SHARE = 0.3  # of small parties at rest, who talk instead of walking abreast
PERSON_FOOTPRINT_SHARE = 0.75  # people's boxes are mostly air, so they may come closer


def new_actors(
    rng: Generator, library: AssetLibrary, groups: np.ndarray, at_rest: np.ndarray | bool = False
) -> np.ndarray:
    """An `ACTOR` for each of the (N,) groups, with a shape and a shade, and not yet placed."""
    count = len(groups)
    actors = np.zeros(count, ACTOR)
    actors["group"] = groups
    actors["asset"] = library.choose(rng, groups, at_rest)
    actors["label_draw"] = rng.random(count)
    jitter = rng.uniform(*SCALE_JITTER, (count, 1)) * rng.uniform(*SCALE_JITTER, (count, 3))
    scale = jitter * library.stretches[actors["asset"]]
    actors["size"] = library.sizes[actors["asset"]] * scale
    scale[:, 1] *= np.where(rng.random(count) < 0.5, -1, 1)
    actors["scale"] = scale
    black = (groups <= ActorGroup.LIGHT_VEHICLE) & (rng.random(count) < BLACK_VEHICLE_SHARE)
    actors["shade"] = np.exp(
        np.where(black, rng.uniform(*BLACK_LOG_SHADE, count), rng.uniform(*USUAL_LOG_SHADE, count))
    )
    return actors


def place_actors(
    actors: np.ndarray, ground: HeightField, places: np.ndarray, headings: np.ndarray, speeds: np.ndarray
) -> None:
    """Put actors at (N, 3) x, y and lift in the world, moving along their (N,) headings."""
    slope = ground.slope_at(places)
    velocity_xy = np.stack([np.cos(headings), np.sin(headings)], axis=1) * speeds[:, None]
    actors["position"] = places
    actors["position"][:, 2] += ground.at(places)
    actors["heading"] = headings
    actors["slope"] = slope * (actors["group"] != ActorGroup.PERSON)[:, None]
    actors["velocity"] = np.column_stack([velocity_xy, (velocity_xy * slope).sum(axis=1)])


def spawn_actors(rng: Generator, spawn_points: np.ndarray, ground: HeightField, library: AssetLibrary) -> np.ndarray:
    """Actors on the spawn points that are taken this time, in random order. They may overlap."""
    is_taken = (rng.random(len(spawn_points)) < spawn_points["chance"]) & library.offers(spawn_points["group"])
    taken = spawn_points[rng.permutation(np.flatnonzero(is_taken))]
    count = len(taken)
    places = np.stack([taken["x"], taken["y"], taken["lift_m"]], axis=1)
    places[:, :2] += rng.normal(size=(count, 2)) * taken["scatter_m"][:, None]
    headings = rng.normal(taken["heading"], taken["heading_spread"])

    is_crowd = rng.random(count) < CROWD_SHARE
    people = np.where(is_crowd, rng.integers(*CROWD_SIZE, count), rng.geometric(ALONE_SHARE, count))
    party_sizes = np.where(taken["group"] == ActorGroup.PERSON, people, 1)
    party = np.repeat(np.arange(count), party_sizes)
    at_rest = taken["speed_m_s"] == 0
    offsets, turns = _formations(rng, party_sizes, at_rest)
    places = places[party]
    cos, sin = np.cos(headings[party]), np.sin(headings[party])
    places[:, 0] += offsets[:, 0] * cos - offsets[:, 1] * sin
    places[:, 1] += offsets[:, 0] * sin + offsets[:, 1] * cos

    may_sit = at_rest & (taken["lift_m"] > 0) & (party_sizes == 1)  # off the carriageway, and with room for a seat
    actors = new_actors(rng, library, taken["group"][party], may_sit[party])
    place_actors(actors, ground, places, headings[party] + turns, taken["speed_m_s"][party])
    return actors


def _formations(rng: Generator, party_sizes: np.ndarray, at_rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each member's (N, 2) offset ahead and to the left, and (N,) turn. Small parties keep abreast; crowds mill."""
    party = np.repeat(np.arange(len(party_sizes)), party_sizes)
    sizes = party_sizes[party]
    from_middle = np.arange(len(party)) - np.cumsum(party_sizes)[party] + (sizes + 1) / 2
    is_abreast = sizes < CROWD_SIZE[0]
    spread = np.sqrt(sizes - 1)
    offsets = rng.normal(size=(len(party), 2)) * spread[:, None] * np.where(is_abreast[:, None], (0.15, 0.02), 0.45)
    offsets[:, 1] += is_abreast * from_middle * rng.uniform(*COMPANION_SPACING_M, len(party_sizes))[party]
    talks = (at_rest & (rng.random(len(party_sizes)) < FACING_SHARE))[party] & is_abreast
    turns = rng.normal(0, spread * np.where(is_abreast, 0.12, 0.3)) - talks * np.sign(from_middle) * np.pi / 3
    return offsets, turns


def actor_boxes(actors: np.ndarray) -> np.ndarray:
    """(N, 7) boxes in the world, at the actors' true sizes."""
    boxes = np.column_stack([actors["position"], actors["size"], actors["heading"]])
    boxes[:, 2] += boxes[:, 5] / 2
    return boxes


def without_overlaps(actors: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """The actors that overlap neither an earlier one nor any of the (M, 7) obstacles."""
    boxes = actor_boxes(actors)
    boxes[actors["group"] == ActorGroup.PERSON, 3:5] *= PERSON_FOOTPRINT_SHARE
    fits = np.ones(len(boxes), np.bool_)
    _fit_in_turn(boxes, np.concatenate([obstacles, boxes]), np.empty((2, 16, 2)), fits)
    return actors[fits]


@kernel
def _fit_in_turn(boxes: np.ndarray, taken: np.ndarray, scratch: np.ndarray, fits: np.ndarray) -> None:
    """`taken` starts with the obstacles, and has room for all the boxes."""
    count = len(taken) - len(boxes)
    for row in range(len(boxes)):
        for other in range(count):
            reach = (boxes[row, 3] + boxes[row, 4] + taken[other, 3] + taken[other, 4]) / 2
            near = abs(boxes[row, 0] - taken[other, 0]) < reach and abs(boxes[row, 1] - taken[other, 1]) < reach
            if near and pair_iou(boxes[row], taken[other], True, scratch) > 0:
                fits[row] = False
                break
        if fits[row]:
            for column in range(7):
                taken[count, column] = boxes[row, column]
            count += 1
