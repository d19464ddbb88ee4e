"""Road users at one instant, and how they are dealt onto a environment's spawn_points."""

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
        ("asset", "i8"),  # an index into the library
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


def new_actors(rng: Generator, library: AssetLibrary, groups: np.ndarray) -> np.ndarray:
    """New actors, not yet placed."""
    count = len(groups)
    actors = np.zeros(count, ACTOR)
    actors["group"], actors["asset"], actors["label_draw"] = groups, library.choose(rng, groups), rng.random(count)
    scale = rng.uniform(0.96, 1.04, (count, 3)) * library.stretches[actors["asset"]]
    actors["size"] = library.sizes[actors["asset"]] * scale
    scale[:, 1] *= np.where(rng.random(count) < 0.5, -1, 1)
    actors["scale"] = scale
    black = (groups <= ActorGroup.LIGHT_VEHICLE) & (rng.random(count) < 0.3)
    actors["shade"] = np.exp(np.where(black, rng.uniform(-4.6, -2.3, count), rng.uniform(-1.6, 0.6, count)))
    return actors


def place_actors(
    actors: np.ndarray, ground: HeightField, places: np.ndarray, headings: np.ndarray, speeds: np.ndarray
) -> None:
    """Put actors at (N, 3) x, y and lift, moving ahead."""
    slope = ground.slope_at(places)
    flat = np.stack([np.cos(headings), np.sin(headings)], axis=1) * speeds[:, None]
    actors["position"], actors["heading"] = places, headings
    actors["position"][:, 2] += ground.at(places)
    actors["slope"] = slope * (actors["group"] != ActorGroup.PERSON)[:, None]
    actors["velocity"] = np.column_stack([flat, (flat * slope).sum(axis=1)])


def spawn_actors(rng: Generator, spawn_points: np.ndarray, ground: HeightField, library: AssetLibrary) -> np.ndarray:
    """Actors on the spawn_points that are taken this time, in random order. They may overlap."""
    taken = spawn_points[
        rng.permutation(
            np.flatnonzero(
                (rng.random(len(spawn_points)) < spawn_points["chance"]) & library.offers(spawn_points["group"])
            )
        )
    ]
    places = np.stack([taken["x"], taken["y"], taken["lift_m"]], axis=1)
    places[:, :2] += rng.normal(size=(len(taken), 2)) * taken["scatter_m"][:, None]
    headings = rng.normal(taken["heading"], taken["heading_spread"])
    crowd = np.where(rng.random(len(taken)) < 0.06, rng.integers(4, 14, len(taken)), rng.geometric(0.62, len(taken)))
    party = np.where(taken["group"] == ActorGroup.PERSON, crowd, 1)
    leader = np.repeat(np.arange(len(taken)), party)
    company = np.sqrt(party[leader] - 1)
    places = places[leader] + rng.normal(size=(len(leader), 3)) * company[:, None] * (0.45, 0.45, 0)
    actors = new_actors(rng, library, taken["group"][leader])
    place_actors(actors, ground, places, rng.normal(headings[leader], company * 0.3), taken["speed_m_s"][leader])
    return actors


def actor_boxes(actors: np.ndarray) -> np.ndarray:
    """(N, 7) boxes at the actors' true sizes."""
    boxes = np.column_stack([actors["position"], actors["size"], actors["heading"]])
    boxes[:, 2] += boxes[:, 5] / 2
    return boxes


@kernel
def _fit_in_turn(boxes: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    taken, count = np.concatenate((obstacles, boxes)), len(obstacles)
    fits, scratch = np.ones(len(boxes), np.bool_), np.empty((2, 16, 2))
    for row in range(len(boxes)):
        for other in range(count):
            reach = (boxes[row, 3] + boxes[row, 4] + taken[other, 3] + taken[other, 4]) / 2
            near = abs(boxes[row, 0] - taken[other, 0]) < reach and abs(boxes[row, 1] - taken[other, 1]) < reach
            if near and pair_iou(boxes[row], taken[other], True, scratch) > 0:
                fits[row] = False
                break
        if fits[row]:
            taken[count] = boxes[row]
            count += 1
    return fits


def without_overlaps(actors: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """Earlier actors have the right of way. People's hulls are mostly air, so they may come closer."""
    boxes = actor_boxes(actors)
    boxes[actors["group"] == ActorGroup.PERSON, 3:5] *= 0.75
    return actors[_fit_in_turn(boxes, obstacles)]
