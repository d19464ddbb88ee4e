"""Where, which way and how often road users appear, from the shapes of the things that aren't structure."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from lidar_sim2real.simulation.twin.clusters import Footprint, clusters, footprint
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup

_NEARBY_M = 4.0
_BY_THE_MAST_M = 2.5
_CAR_M = np.array([4.3, 1.8])
_CELL_M = 1.0
_HEADING_BINS = 6
_VAN_HEIGHT_M = 2.7
_PERSON_LENGTH_M = 1.2  # the most, seen from above
_OBJECT_GAP_M = 0.65  # between the clusters of two road users
_PERSON_GAP_M = 0.25  # and between people in a group
_LANE_REACH_M = 12.0
_HALF_LANE_M = 1.4
# Per group: scatter in metres, spread of the heading, and a usual speed, which unordered frames can't reveal.
_SPREADS_AND_SPEED = {
    ActorGroup.VEHICLE: (0.25, 0.04, 5),
    ActorGroup.LIGHT_VEHICLE: (0.25, 0.04, 5),
    ActorGroup.RIDER: (0.5, 0.2, 4),
    ActorGroup.PERSON: (0.6, 9, 1.2),
}


class ClusterClass(IntEnum):
    VEHICLE = ActorGroup.VEHICLE
    FRAGMENT = ActorGroup.LIGHT_VEHICLE  # too large for a person and too small to show a heading: perhaps a car's end
    RIDER = ActorGroup.RIDER
    PERSON = ActorGroup.PERSON


class TrafficStatistics:
    """Sums per shape, square metre and heading, so that memory doesn't grow with the number of frames."""

    def __init__(self, sensors_xy: np.ndarray) -> None:
        self._sensors = KDTree(sensors_xy)
        # Sums of: 1, x, y, the doubled heading's cosine and sine, the evidence for forwards in x and y, and tallness.
        self._sums: dict[tuple[int, ...], np.ndarray] = defaultdict(partial(np.zeros, 8))
        self._frames = 0

    def add(self, points: np.ndarray) -> None:
        """One frame's (N, 3) x, y and height above the ground, without the ground and the structure."""
        self._frames += 1
        for rows in clusters(points, _OBJECT_GAP_M):
            tall = points[rows, 2].max() > _VAN_HEIGHT_M
            for shape, box, forwards in _classify_cluster(points[rows]):
                x, y = self._middle(box) if shape == ClusterClass.VEHICLE else box[:2]
                turn = round(box.heading / np.pi * _HEADING_BINS) % _HEADING_BINS * (shape != ClusterClass.PERSON)
                key = shape, round(x / _CELL_M), round(y / _CELL_M), turn
                self._sums[key] += 1, x, y, *_unit(2 * box.heading), *_unit(box.heading) * forwards, tall

    def merge(self, other: "TrafficStatistics") -> None:
        self._frames += other._frames
        for key, sums in other._sums.items():
            self._sums[key] += sums

    def _middle(self, box: Footprint) -> np.ndarray:
        """Of the whole vehicle, whose hidden part lies away from the nearest sensor."""
        centre = np.array(box[:2])
        axes = np.array([_unit(box.heading), _unit(box.heading + np.pi / 2)])
        away = np.sign(axes @ (centre - self._sensors.data[self._sensors.query(centre)[1]]))
        return centre + (away * np.maximum(_CAR_M - (box.length, box.width), 0) / 2) @ axes

    def spawn_points(self) -> np.ndarray:
        """An array of `SPAWN_POINT`, each with the rate at which it was seen taken as its chance."""
        shapes = np.array([key[0] for key in self._sums], int)
        sums = np.reshape(list(self._sums.values()), (-1, 8))
        counts = sums[:, 0]
        places = sums[:, 1:3] / counts[:, None]
        doubled = sums[:, 3:5]
        forwards = sums[:, 5:7]
        tall = sums[:, 7]
        headings = np.arctan2(doubled[:, 1], doubled[:, 0]) / 2
        vehicles = np.flatnonzero(shapes == ClusterClass.VEHICLE)
        groups = np.where(shapes == ClusterClass.FRAGMENT, ActorGroup.PERSON, shapes)
        around = KDTree(places[vehicles])
        for row in np.flatnonzero(shapes <= ClusterClass.FRAGMENT):
            others = vehicles[around.query_ball_point(places[row], _LANE_REACH_M)]
            beside = (_unit(headings[others] + np.pi / 2).T * (places[row] - places[others])).sum(axis=1)
            lane = others[np.abs(beside) < _HALF_LANE_M]
            if shapes[row] == ClusterClass.FRAGMENT and counts[lane].sum() > 1:
                groups[row] = ActorGroup.VEHICLE
                headings[row] = np.arctan2(doubled[lane, 1].sum(), doubled[lane, 0].sum()) / 2
                places[row] = self._middle(Footprint(places[row, 0], places[row, 1], 1.5, 1.5, headings[row]))
            lane = lane[np.abs(np.cos(headings[lane] - headings[row])) > 0.85]
            headings[row] += np.pi * (forwards[lane].sum(axis=0) @ _unit(headings[row]) < 0)
            if groups[row] == ActorGroup.VEHICLE and not tall[lane].any():
                groups[row] = ActorGroup.LIGHT_VEHICLE
        spawns = np.zeros(len(sums), SPAWN_POINT)
        spawns["x"], spawns["y"] = places.T
        spawns["heading"] = headings
        spawns["group"] = groups
        spawns["chance"] = np.minimum(counts / max(self._frames, 1), 1)
        for group, values in _SPREADS_AND_SPEED.items():
            for name, value in zip(("scatter_m", "heading_spread", "speed_m_s"), values, strict=True):
                spawns[name][groups == group] = value
        spawns["speed_m_s"] *= spawns["chance"] < 0.5  # what is there most of the time is parked or waiting
        # Whoever stands by a sensor tends it. A party placed there would blind it.
        spawns = spawns[(groups < ActorGroup.RIDER) | (self._sensors.query(places)[0] > _BY_THE_MAST_M)]
        riders = spawns[spawns["group"] == ActorGroup.RIDER]
        riders["heading"] += np.pi  # a rider's shape doesn't tell front from back
        spawns = np.concatenate([spawns, riders])
        spawns["chance"][spawns["group"] == ActorGroup.RIDER] /= 2
        return spawns


def rates_around(spawns: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each spawn point, how many of the `seen` ones of its group are taken nearby in a frame."""

    def places(rows: np.ndarray) -> np.ndarray:
        sort = np.maximum(rows["group"], ActorGroup.LIGHT_VEHICLE)
        return np.stack([rows["x"], rows["y"], sort * 2 * _NEARBY_M], axis=1)

    return np.array(
        [seen["chance"][rows].sum() for rows in KDTree(places(seen)).query_ball_point(places(spawns), _NEARBY_M)]
    )


def _unit(angle: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _classify_cluster(points: np.ndarray) -> Iterator[tuple[ClusterClass, Footprint, float]]:
    """What a cluster holds, and the evidence that its heading points forwards and not back."""
    top = points[:, 2].max()
    if len(points) < 6 or top < 0.8 or points[:, 2].min() > 1.6:
        return
    box = footprint(points)
    if box.length < _PERSON_LENGTH_M:
        if 1.1 < top < 2.3:
            yield ClusterClass.PERSON, box, 0
        return
    parts = [points[rows] for rows in clusters(points, _PERSON_GAP_M)]
    narrow = [part for part in parts if np.ptp(part[:, :2], axis=0).max() < _PERSON_LENGTH_M]
    people = [part for part in narrow if 1.4 < part[:, 2].max() < 2.2]
    along, across = ((points[:, :2] - box[:2]) @ _unit(box.heading + turn) for turn in (0, np.pi / 2))

    def end_heights(depth_m: float) -> list[float]:
        return [points[side * along > box.length / 2 - depth_m, 2].max() for side in (-1, 1)]

    # Below its windows, a vehicle shows only its outline. A crowd or a group of riders is filled in.
    inset = np.minimum(box.length / 2 - np.abs(along), box.width / 2 - np.abs(across))[points[:, 2] < 0.75]
    filled = box.length > 2.7 and (inset > 0.4).sum() > 0.5 * len(inset)
    if sum(map(len, people)) > (0.25 if filled else 0.6) * len(points):
        yield from ((ClusterClass.PERSON, footprint(part), 0) for part in people)
    elif (top < 1.1 and box.width < 1.3) or (filled and len(inset) > 20):
        return
    elif box.length > (2.7 if box.width > 1.2 else 3.4):
        back, front = end_heights(0.8)
        yield (
            ClusterClass.VEHICLE,
            box,
            float(np.clip(back - front, -0.4, 0.4)) * (top < 2.2),
        )  # a bonnet is the lower end
    elif 1.45 < top < 2.3 and box.width < 1 and max(end_heights(0.2)) < top - 0.4:
        yield ClusterClass.RIDER, box, 0
    else:
        yield ClusterClass.FRAGMENT, box, 0
