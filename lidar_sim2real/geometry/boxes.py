"""Oriented boxes: `x y z length width height heading`, with the centre in metres and the heading about +z."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lidar_sim2real.geometry.poses import heading_of, transform_points
from lidar_sim2real.kinds import STAND_INS, Kind, category_of, class_for, kind_of


@dataclass(frozen=True, eq=False)
class Boxes:
    """The labels, detections or tracks of one frame. Build them with `Boxes.of`."""

    values: np.ndarray  # (N, 7) float64
    names: np.ndarray  # (N,) class names
    scores: np.ndarray  # (N,) float64; 1 for labels
    ids: np.ndarray  # (N,) int64 track ids; -1 where there is none
    velocities: np.ndarray  # (N, 3) m/s over the ground, along the boxes' own axes of reference; 0 where unknown
    kinds: np.ndarray  # (N,) what each box physically is, from `kinds.KINDS`; "" where unknown

    @classmethod
    def of(
        cls,
        values: ArrayLike = (),
        names: ArrayLike = (),
        scores: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        velocities: ArrayLike | None = None,
        kinds: ArrayLike | None = None,
    ) -> Self:
        """With no arguments, no boxes. Without `kinds`, the names tell them."""
        rows = np.asarray(values, np.float64).reshape(-1, 7)
        count = len(rows)
        names = np.asarray(names, np.str_).reshape(count)
        if kinds is None:
            kinds = [kind_of(name) for name in names.tolist()]
        return cls(
            rows,
            names,
            np.ones(count) if scores is None else np.asarray(scores, np.float64).reshape(count),
            np.full(count, -1) if ids is None else np.asarray(ids, np.int64).reshape(count),
            np.zeros((count, 3)) if velocities is None else np.asarray(velocities, np.float64).reshape(count, 3),
            np.asarray(kinds, np.str_).reshape(count),
        )

    @classmethod
    def join(cls, parts: Sequence["Boxes"]) -> Self:
        return cls(*(np.concatenate([getattr(part, f.name) for part in (cls.of(), *parts)]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        """Select by mask, indices or slice."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def categories(self) -> np.ndarray:
        """(N,) vehicle, pedestrian or cyclist; "" where the kind is unknown."""
        return np.array([category_of(kind) for kind in self.kinds.tolist()], np.str_)

    def by_score(self) -> Self:
        """In falling score order. Ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def rows_by_id(self) -> list[np.ndarray]:
        """The rows of each track, in their order, by rising id."""
        order = np.argsort(self.ids, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.ids[order])) + 1) if len(self) else []

    def transformed(self, pose: np.ndarray) -> Self:
        """The same boxes after a rigid 4×4 transform. They stay upright."""
        values = self.values.copy()
        values[:, :3] = transform_points(values[:, :3], pose)
        values[:, 6] = wrap_angle(values[:, 6] + heading_of(pose))
        return replace(self, values=values, velocities=self.velocities @ pose[:3, :3].T)


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    points: np.ndarray  # (N, 3) or (N, 4) float32: x y z, then reflectivity from 0 to 1
    boxes: Boxes


def renamed(
    boxes: Boxes,
    classes: Sequence[str] | Mapping[str, str],
    otherwise: str = "Other",
    stand_ins: Mapping[str, tuple[Kind, ...]] = STAND_INS,
) -> Boxes:
    """Each box in the one of `classes` that `kinds.class_for` picks, so a Van may become a Car.

    `classes` are names, or a mapping from names to kinds. A box that fits none is named `otherwise`, and has no kind.
    """
    class_kinds = dict(classes) if isinstance(classes, Mapping) else {name: kind_of(name) for name in classes}
    pairs = list(zip(boxes.names.tolist(), boxes.kinds.tolist(), strict=True))
    chosen = {pair: class_for(*pair, class_kinds, stand_ins) or otherwise for pair in set(pairs)}
    names = [chosen[pair] for pair in pairs]
    kinds = [class_kinds.get(name, "") for name in names]
    return replace(boxes, names=np.array(names, np.str_), kinds=np.array(kinds, np.str_))


def wrap_angle(radians: np.ndarray) -> np.ndarray:
    """The same angles in [-π, π)."""
    return (radians + np.pi) % (2 * np.pi) - np.pi


def axis_turns(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The least turns between the length axes of these headings, whichever way they point. They lie in [-π/2, π/2)."""
    return wrap_angle(2 * (after - before)) / 2


def footprints(values: np.ndarray) -> np.ndarray:
    """(N, 4, 2) corners of (N, 7) boxes, counter-clockwise from the front left."""
    half = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * values[:, None, 3:5] / 2
    cos, sin = np.cos(values[:, 6:7]), np.sin(values[:, 6:7])
    turned = np.stack([half[..., 0] * cos - half[..., 1] * sin, half[..., 0] * sin + half[..., 1] * cos], axis=-1)
    return turned + values[:, None, :2]


def box_corners(values: np.ndarray) -> np.ndarray:
    """(N, 8, 3) corners of (N, 7) boxes: their `footprints` at the bottom, and then at the top."""
    heights = values[:, 2:3] + values[:, 5:6] * np.repeat([-0.5, 0.5], 4)
    return np.dstack([np.tile(footprints(values), (1, 2, 1)), heights])
