"""Changes to single objects of a training frame, to their points and their boxes alike."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from lidar_sim2real.detection.augmentations import Augmentation
from lidar_sim2real.detection.config import NetworkSpec, by_class
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame, wrap_angle
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.points import crop
from lidar_sim2real.geometry.poses import make_pose

_SURFACE_MARGIN_M = 0.1  # noise puts some of an object's points outside a box that fits it exactly


class ObjectPasting(Augmentation):
    """SECOND's sampling of ground truth: objects of other frames are added, each where it stood in its own.

    `counts` says how many are drawn of each class or kind. With `counts_own`, those that the frame has count too.
    One whose footprint would meet another box is left out. The others are set on the frame's ground, and replace the
    points in their boxes.

    The objects come from the frames of the same block, and so from nothing that the training doesn't already use.
    """

    def __init__(
        self,
        counts: dict[str, Annotated[int, Field(ge=0, le=1000)]],
        counts_own: bool = False,
        min_points: NonNegativeInt = 5,
        margin_m: NonNegativeFloat = 0.0,
    ) -> None:
        self.counts = counts
        self.counts_own = counts_own
        self.min_points = min_points
        self.margin_m = margin_m
        self._boxes = Boxes.of()
        self._points: list[np.ndarray] = []
        self._columns = 3

    def setup(self, spec: NetworkSpec) -> None:
        counts = by_class(dict.fromkeys(spec.kinds, 0) | self.counts, spec.class_kinds, "ObjectPasting's counts")
        self._class_counts = dict(zip(spec.classes, counts, strict=True))
        self._bounds_m = (-spec.model.reach_m,) * 3 + (spec.model.reach_m,) * 3

    def for_block(self, frames: Sequence[LabelledFrame]) -> Self:
        stocked = copy(self)
        stocked._columns = min(frame.points.shape[1] for frame in frames)  # real and simulated ones may differ
        points = [
            frame.points[rows, : stocked._columns]
            for frame in frames
            for rows in rows_inside(frame.points, _grown(frame.boxes, self.margin_m))
        ]
        kept = [row for row, own in enumerate(points) if len(own) >= self.min_points]
        stocked._boxes = Boxes.join([frame.boxes for frame in frames])[kept]
        stocked._points = [points[row] for row in kept]
        return stocked

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        rows = self._without_collisions(self._drawn(frame.boxes, rng), frame.boxes)
        nearby = crop(frame.points, self._bounds_m)
        if not (len(rows) and len(nearby)):
            return frame
        boxes = self._boxes[rows]
        lifts = estimate_ground(nearby).at(boxes.values) - (boxes.values[:, 2] - boxes.values[:, 5] / 2)
        boxes.values[:, 2] += lifts
        added = np.concatenate([self._points[row] for row in rows])
        added[:, 2] += np.repeat(lifts, [len(self._points[row]) for row in rows])
        kept = frame.points[~_inside_any(frame.points, _grown(boxes, self.margin_m)), : self._columns]
        return LabelledFrame(np.concatenate([added, kept]), Boxes.join([frame.boxes, boxes]))

    def _drawn(self, own: Boxes, rng: np.random.Generator) -> np.ndarray:
        rows = []
        for name, count in self._class_counts.items():
            wanted = count - np.count_nonzero(own.names == name) if self.counts_own else count
            rows.append(rng.permutation(np.flatnonzero(self._boxes.names == name))[: max(wanted, 0)])
        return np.concatenate(rows)

    def _without_collisions(self, rows: np.ndarray, own: Boxes) -> np.ndarray:
        """Of two drawn objects that meet, the first stays."""
        drawn = _grown(self._boxes[rows], self.margin_m).values
        is_kept = iou_matrix(drawn, own.values, bev=True).sum(axis=1) == 0
        meets = iou_matrix(drawn, drawn, bev=True) > 0
        for place in range(len(rows)):
            is_kept[place] &= not (meets[place, :place] & is_kept[:place]).any()
        return rows[is_kept]


class ObjectNoise(Augmentation):
    """Shifts and turns each object by itself. It takes the first of `tries` places where it meets no other box."""

    def __init__(
        self,
        deviation_m: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.25, 0.25, 0.25),
        max_turn_deg: NonNegativeFloat = 9.0,
        tries: Annotated[int, Field(ge=1, le=1000)] = 100,
    ) -> None:
        self.deviation_m = deviation_m
        self.max_turn_deg = max_turn_deg
        self.tries = tries

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        values = frame.boxes.values.copy()
        for row in range(len(values)):
            places = np.tile(values[row], (self.tries, 1))
            places[:, :3] += rng.normal(0, self.deviation_m, (self.tries, 3))
            places[:, 6] = wrap_angle(places[:, 6] + np.radians(self.max_turn_deg) * rng.uniform(-1, 1, self.tries))
            is_free = ~iou_matrix(places, np.delete(values, row, axis=0), bev=True).any(axis=1)
            if is_free.any():
                values[row] = places[is_free.argmax()]
        points = _carried(frame.points, list(rows_inside(frame.points, frame.boxes)), frame.boxes.values, values)
        return LabelledFrame(points, replace(frame.boxes, values=values))


def with_scaled_vehicles(frame: LabelledFrame, factor: float) -> LabelledFrame:
    """Each vehicle grows from where it stands, and the background that it then covers is taken out."""
    is_vehicle = frame.boxes.categories == "vehicle"
    values = frame.boxes.values.copy()
    values[is_vehicle, 2] += values[is_vehicle, 5] * (factor - 1) / 2
    values[is_vehicle, 3:6] *= factor
    boxes = replace(frame.boxes, values=values)
    rows = list(rows_inside(frame.points, _grown(frame.boxes, _SURFACE_MARGIN_M)))
    is_kept = ~_inside_any(frame.points, boxes[is_vehicle])
    for own in rows:
        is_kept[own] = True
    return LabelledFrame(_carried(frame.points, rows, frame.boxes.values, values)[is_kept], boxes)


def _carried(points: np.ndarray, rows: Sequence[np.ndarray], before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The points, with the `rows` of each of (M, 7) boxes moved, turned and stretched as that box is."""
    moved = points.copy()
    for own, old, new in zip(rows, before, after, strict=True):
        in_box = (points[own, :3] - old[:3]) @ make_pose(yaw=old[6])[:3, :3]
        moved[own, :3] = (in_box * new[3:6] / old[3:6]) @ make_pose(yaw=new[6])[:3, :3].T + new[:3]
    return moved


def _grown(boxes: Boxes, margin_m: float) -> Boxes:
    """On every side but the bottom, where there is only ground."""
    return replace(boxes, values=boxes.values + margin_m * np.array([0, 0, 0.5, 2, 2, 1, 0]))


def _inside_any(points: np.ndarray, boxes: Boxes) -> np.ndarray:
    inside = np.zeros(len(points), bool)
    for rows in rows_inside(points, boxes):
        inside[rows] = True
    return inside
