"""Where, which way and how often road users appear, from the shapes of the things that aren't structure."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

from lidar_sim2real.simulation.stage import SPOT, Group
from lidar_sim2real.simulation.twin.clusters import Footprint, clusters, footprint

_NEARBY_M, _BY_THE_MAST_M = 4.0, 2.5
_CAR_M = np.array([4.3, 1.8])
_CELL_M, _HEADING_BINS, _VAN_HEIGHT_M = 1.0, 6, 2.7
# Per group: scatter in metres, spread of the heading, and a usual speed, which unordered frames can't reveal.
_MANNER = {
    Group.VEHICLE: (0.25, 0.04, 5),
    Group.LIGHT_VEHICLE: (0.25, 0.04, 5),
    Group.RIDER: (0.5, 0.2, 4),
    Group.PERSON: (0.6, 9, 1.2),
}


class Shape(IntEnum):
    VEHICLE = Group.VEHICLE
    PIECE = Group.LIGHT_VEHICLE  # too large for a person and too small to show a heading: perhaps a car's end
    RIDER = Group.RIDER
    PERSON = Group.PERSON


class Sightings:
    """Sums per shape, square metre and heading, so that memory doesn't grow with the number of frames."""

    def __init__(self, sensors_xy: np.ndarray) -> None:
        self._sensors = KDTree(sensors_xy)
        self._sums: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(8))
        self._frames = 0

    def add(self, points: np.ndarray) -> None:
        """One frame's x, y and height above the ground, without the ground and the structure."""
        self._frames += 1
        for rows in clusters(points, 0.65):
            tall = points[rows, 2].max() > _VAN_HEIGHT_M
            for shape, box, forwards in _recognise(points[rows]):
                x, y = self._middle(box) if shape == Shape.VEHICLE else box[:2]
                turn = round(box.heading / np.pi * _HEADING_BINS) % _HEADING_BINS * (shape != Shape.PERSON)
                key = shape, round(x / _CELL_M), round(y / _CELL_M), turn
                self._sums[key] += 1, x, y, *_unit(2 * box.heading), *_unit(box.heading) * forwards, tall

    def _middle(self, box: Footprint) -> np.ndarray:
        """Of the whole vehicle, whose hidden part lies away from the nearest sensor."""
        centre, axes = np.array(box[:2]), np.array([_unit(box.heading), _unit(box.heading + np.pi / 2)])
        away = np.sign(axes @ (centre - self._sensors.data[self._sensors.query(centre)[1]]))
        return centre + (away * np.maximum(_CAR_M - (box.length, box.width), 0) / 2) @ axes

    def spots(self) -> np.ndarray:
        """Each with the rate at which it was seen taken as its chance."""
        shapes, sums = np.array([key[0] for key in self._sums], int), np.reshape(list(self._sums.values()), (-1, 8))
        places, headings = sums[:, 1:3] / sums[:, :1], np.arctan2(sums[:, 4], sums[:, 3]) / 2
        vehicles = np.flatnonzero(shapes == Shape.VEHICLE)
        groups = np.where(shapes == Shape.PIECE, Group.PERSON, shapes)
        around = KDTree(places[vehicles])
        for row in np.flatnonzero(shapes <= Shape.PIECE):
            others = vehicles[around.query_ball_point(places[row], 12)]
            beside = (_unit(headings[others] + np.pi / 2).T * (places[row] - places[others])).sum(axis=1)
            lane = others[np.abs(beside) < 1.4]
            if shapes[row] == Shape.PIECE and sums[lane, 0].sum() > 1:
                groups[row], headings[row] = Group.VEHICLE, np.arctan2(sums[lane, 4].sum(), sums[lane, 3].sum()) / 2
                places[row] = self._middle(Footprint(places[row, 0], places[row, 1], 1.5, 1.5, headings[row]))
            lane = lane[np.abs(np.cos(headings[lane] - headings[row])) > 0.85]
            headings[row] += np.pi * (sums[lane, 5:7].sum(axis=0) @ _unit(headings[row]) < 0)
            if groups[row] == Group.VEHICLE and not sums[lane, 7].any():
                groups[row] = Group.LIGHT_VEHICLE
        spots = np.zeros(len(sums), SPOT)
        spots["x"], spots["y"], spots["heading"], spots["group"] = *places.T, headings, groups
        spots["chance"] = np.minimum(sums[:, 0] / max(self._frames, 1), 1)
        for group, manner in _MANNER.items():
            for name, value in zip(("scatter_m", "heading_spread", "speed_m_s"), manner, strict=True):
                spots[name][groups == group] = value
        spots["speed_m_s"] *= spots["chance"] < 0.5  # what is there most of the time is parked or waiting
        # Whoever stands by a sensor tends it. A party dealt there would blind it.
        spots = spots[(groups < Group.RIDER) | (self._sensors.query(places)[0] > _BY_THE_MAST_M)]
        riders = spots[spots["group"] == Group.RIDER]
        riders["heading"] += np.pi  # a rider's shape doesn't tell front from back
        spots = np.concatenate([spots, riders])
        spots["chance"][spots["group"] == Group.RIDER] /= 2
        return spots


def rates_around(spots: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each spot, how many of the `seen` spots of its sort are taken nearby in a frame."""

    def places(rows: np.ndarray) -> np.ndarray:
        sort = np.maximum(rows["group"], Group.LIGHT_VEHICLE)
        return np.stack([rows["x"], rows["y"], sort * 2 * _NEARBY_M], axis=1)

    return np.array(
        [seen["chance"][rows].sum() for rows in KDTree(places(seen)).query_ball_point(places(spots), _NEARBY_M)]
    )


def _unit(angle: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _recognise(points: np.ndarray) -> Iterator[tuple[Shape, Footprint, float]]:
    """What a cluster holds, and the evidence that its heading points forwards and not back."""
    top = points[:, 2].max()
    if len(points) < 6 or top < 0.8 or points[:, 2].min() > 1.6:
        return
    box = footprint(points)
    if box.length < 1.2:
        if 1.1 < top < 2.3:
            yield Shape.PERSON, box, 0
        return
    parts = [points[rows] for rows in clusters(points, 0.25)]
    people = [part for part in parts if 1.4 < part[:, 2].max() < 2.2 and np.ptp(part[:, :2], axis=0).max() < 1.2]
    along, across = ((points[:, :2] - box[:2]) @ _unit(box.heading + turn) for turn in (0, np.pi / 2))

    def end_heights(depth_m: float) -> list[float]:
        return [points[side * along > box.length / 2 - depth_m, 2].max() for side in (-1, 1)]

    # Below its windows, a vehicle shows only its outline. A crowd or a group of riders is filled in.
    inset = np.minimum(box.length / 2 - np.abs(along), box.width / 2 - np.abs(across))[points[:, 2] < 0.75]
    filled = box.length > 2.7 and (inset > 0.4).sum() > 0.5 * len(inset)
    if sum(map(len, people)) > (0.25 if filled else 0.6) * len(points):
        yield from ((Shape.PERSON, footprint(part), 0) for part in people)
    elif (top < 1.1 and box.width < 1.3) or (filled and len(inset) > 20):
        return
    elif box.length > (2.7 if box.width > 1.2 else 3.4):
        back, front = end_heights(0.8)
        yield Shape.VEHICLE, box, float(np.clip(back - front, -0.4, 0.4)) * (top < 2.2)  # a bonnet is the lower end
    elif 1.45 < top < 2.3 and box.width < 1 and max(end_heights(0.2)) < top - 0.4:
        yield Shape.RIDER, box, 0
    else:
        yield Shape.PIECE, box, 0
