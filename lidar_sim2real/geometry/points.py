"""Point clouds as (N, 3 or more) arrays: x, y and z in metres, then any further channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Bounds = tuple[float, float, float, float, float, float]  # the lowest x, y and z, then the highest


class PointsWithViewpoint(np.ndarray):
    """Points that know their sensor's 4×4 pose in their own axes, as PCL's clouds do.

    A selection or a copy keeps the viewpoint. Arithmetic may move the points, so it gives a plain array.
    """

    viewpoint: np.ndarray | None

    def __array_finalize__(self, source: Any) -> None:
        self.viewpoint = getattr(source, "viewpoint", None)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


def with_viewpoint(points: np.ndarray, viewpoint: np.ndarray | None) -> np.ndarray:
    if viewpoint is None:
        return points
    viewed = points.view(PointsWithViewpoint)
    viewed.viewpoint = viewpoint
    return viewed


def viewpoint_of(points: np.ndarray) -> np.ndarray | None:
    """The sensor's 4×4 pose in the points' axes, if their file stated one."""
    return points.viewpoint if isinstance(points, PointsWithViewpoint) else None


def within(points: np.ndarray, bounds_m: Sequence[float]) -> np.ndarray:
    """(N,) whether each point is in the bounds, edges included. One with a NaN is not."""
    inside = np.ones(len(points), bool)
    for axis in range(3):
        inside &= (points[:, axis] >= bounds_m[axis]) & (points[:, axis] <= bounds_m[axis + 3])
    return inside


def crop(points: np.ndarray, bounds_m: Sequence[float] | None) -> np.ndarray:
    """The rows that are `within` the bounds. Without bounds, all of them."""
    if bounds_m is None:
        return points
    inside = within(points, bounds_m)
    return points if inside.all() else points.compress(inside, axis=0)


def without_null_returns(points: np.ndarray) -> np.ndarray:
    """Some sensors store a ray that hit nothing as (0, 0, 0)."""
    hit = (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)
    return points if hit.all() else points.compress(hit, axis=0)
