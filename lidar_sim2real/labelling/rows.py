"""Parked and queued vehicles stand in rows, so one that is mostly hidden can be placed by its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sim2real.conventions.labelling import sigmoid
from lidar_sim2real.geometry.boxes import axis_turns, wrap_angle
from lidar_sim2real.geometry.poses import turned
from lidar_sim2real.kinds import category_of
from lidar_sim2real.labelling.refitting import Refitted
from lidar_sim2real.tracking.smoothing import place_weights

_NEIGHBOURHOOD_M = 10.0  # a vehicle further away has little say, and one at twice this has none
_TURNS_RAD = np.linspace(-0.5, 0.5, 201)  # that are tried
_SLIDES_M = np.linspace(-2.5, 2.5, 201)

_ROW_SPREAD_RAD = 0.03  # of the headings in one row
_ASKEW_DENSITY = 0.1  # of a heading that follows no neighbour, against a sure and close neighbour's 1 / spread
_ONE_POINT_ERROR_RAD = 0.15  # of a heading, which falls with the root of the number of points
_TAIL = 4.0  # degrees of freedom of Student's t

_SAME_ROW_RAD = 0.3
_APART_SHARE = 2 / 3  # of the distance at which two boxes touch: nearer, they are in one lane, or are one vehicle
_LEAST_GAP_M = 0.7  # between bumpers
_GAP_SPREAD_M = 0.3
_SEEN_END_ERROR_M = 0.02
_OVERHANG_M = 0.15  # of points beyond an end


@dataclass(frozen=True, eq=False)
class _Standing:
    """A vehicle that never moves."""

    refitted: Refitted

    @cached_property
    def box(self) -> np.ndarray:
        track = self.refitted.track
        return track.values[track.scores.argmax()]

    @cached_property
    def heading_error_rad(self) -> float:
        """The views of one vehicle share their error, so their mean is no surer than one of them."""
        track = self.refitted.track
        turns = axis_turns(track.path.headings, track.detections[:, 6])
        scatter = np.sqrt(np.average(turns**2, weights=place_weights(track.scores)))
        return float(scatter + _ONE_POINT_ERROR_RAD / np.sqrt(self.refitted.most_points))

    @cached_property
    def free_ends_m(self) -> np.ndarray:
        """(2,) how much of the box lies behind its points, and how much ahead of them."""
        low, _, high = self.refitted.span[:, 0]
        return self.box[3] / 2 + np.array([low, -high])

    @property
    def place_error_m(self) -> float:
        """Along its length. Points at either end pin it."""
        return _SEEN_END_ERROR_M + max(float(self.free_ends_m.min()), 0)

    def moved(self, turn_rad: float = 0, slide_m: float = 0) -> "_Standing":
        """It turns about its points, and slides past them."""
        track, span = self.refitted.track, self.refitted.span
        slide = np.array([slide_m, 0, 0])
        before, after = turned(np.array([span[1], span[1] - slide]), self.box[6] + np.array([0, turn_rad]))
        headings = wrap_angle(track.path.headings + turn_rad)
        path = replace(track.path, places=track.path.places + before - after, headings=headings)
        return _Standing(replace(self.refitted, track=replace(track, path=path), span=span - slide))


def in_rows(objects: Sequence[Refitted]) -> list[Refitted]:
    """The objects, with standing vehicles turned and spaced like their neighbours as far as their points allow."""
    rows = [row for row, each in enumerate(objects) if _is_standing_vehicle(each)]
    vehicles = [_Standing(objects[row]) for row in rows]
    neighbours = _neighbours(vehicles)
    for step in (_aligned, _spaced):
        vehicles = [
            step(vehicle, [vehicles[other] for other in others])
            for vehicle, others in zip(vehicles, neighbours, strict=True)
        ]
    placed = {row: vehicle.refitted for row, vehicle in zip(rows, vehicles, strict=True)}
    return [placed.get(row, each) for row, each in enumerate(objects)]


def _is_standing_vehicle(refitted: Refitted) -> bool:
    return category_of(refitted.track.kind) == "vehicle" and bool(refitted.track.path.standing.all())


def _neighbours(vehicles: Sequence[_Standing]) -> list[np.ndarray]:
    """For each, the others that stand near it at the same time."""
    places = np.array([vehicle.box[:2] for vehicle in vehicles]).reshape(-1, 2)
    firsts, lasts = np.array([vehicle.refitted.track.frames[[0, -1]] for vehicle in vehicles]).reshape(-1, 2).T
    neighbours = []
    for row, place in enumerate(places):
        others = np.flatnonzero((firsts <= lasts[row]) & (firsts[row] <= lasts))
        is_near = np.hypot(*(places[others] - place).T) <= 2 * _NEIGHBOURHOOD_M
        neighbours.append(others[is_near & (others != row)])
    return neighbours


def _aligned(vehicle: _Standing, neighbours: Sequence[_Standing]) -> _Standing:
    """At its expected heading, if it either stands like one of its neighbours or askew."""
    prior = np.full(len(_TURNS_RAD), _ASKEW_DENSITY)
    for other in neighbours:
        spread = np.hypot(other.heading_error_rad, _ROW_SPREAD_RAD)
        nearness = np.exp(-((np.hypot(*(other.box - vehicle.box)[:2]) / _NEIGHBOURHOOD_M) ** 2))
        say = nearness * other.refitted.track.confidence * (_ROW_SPREAD_RAD / spread) ** 2
        prior += say / spread * _bell((_TURNS_RAD - axis_turns(vehicle.box[6], other.box[6])) / spread)
    likelihood = (1 + (_TURNS_RAD / vehicle.heading_error_rad) ** 2 / _TAIL) ** (-(_TAIL + 1) / 2)
    return vehicle.moved(turn_rad=np.average(_TURNS_RAD, weights=prior * likelihood))


def _spaced(vehicle: _Standing, neighbours: Sequence[_Standing]) -> _Standing:
    """At its expected place, if it holds its points and keeps a gap to the vehicles ahead and behind."""
    box = vehicle.box
    rooms = []
    for other in neighbours:
        ahead_m, aside_m, _ = turned((other.box - box)[None, :3], -box[6:])[0]
        touch_ahead_m, touch_aside_m = (other.box + box)[3:5] / 2
        is_in_line = abs(aside_m) < _APART_SHARE * touch_aside_m and abs(ahead_m) > _APART_SHARE * touch_ahead_m
        if is_in_line and abs(axis_turns(box[6], other.box[6])) < _SAME_ROW_RAD:
            gaps_m = np.abs(ahead_m - _SLIDES_M) - touch_ahead_m
            rooms.append(sigmoid((gaps_m - _LEAST_GAP_M) / np.hypot(_GAP_SPREAD_M, other.place_error_m / 2)))
    if not rooms:
        return vehicle
    free_behind_m, free_ahead_m = vehicle.free_ends_m.clip(0)
    cut_off_m = np.maximum(_SLIDES_M - free_behind_m, -_SLIDES_M - free_ahead_m).clip(0)
    likelihood = _bell(_SLIDES_M / vehicle.place_error_m) * _bell(cut_off_m / _OVERHANG_M)
    return vehicle.moved(slide_m=np.average(_SLIDES_M, weights=np.prod(rooms, axis=0) * likelihood))


def _bell(sigmas: np.ndarray) -> np.ndarray:
    return np.exp(-(sigmas**2) / 2)
