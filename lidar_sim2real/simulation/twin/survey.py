"""A bounded sample of a site's frames, and the ground under them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.ground import HeightField, estimate_ground, fill_gaps

Bounds = tuple[float, float, float, float, float, float]

FEWEST_FRAMES, MOST_FRAMES = 4, 40
FEWEST_POINTS = 100
REACH_M = np.array([100, 100, 40])
CLEARANCE_M = 0.25  # anything lower counts as ground
_GROUND_CELL_M, _MOST_GROUND_CELLS = 0.5, 220


@dataclass(frozen=True, eq=False)
class Survey:
    frames: list[np.ndarray]  # (N, 3) each, evenly spread over the recording and cropped to the bounds
    bounds_m: Bounds
    stride: int  # 1 if these are all the frames


def survey(frames: Iterable[np.ndarray], bounds_m: Bounds | None = None) -> Survey:
    """Stream through any number of frames and keep at most `MOST_FRAMES`. Nearly empty ones are passed over."""
    kept: list[np.ndarray] = []
    stride = 1
    usable = (points for points in (crop(frame, bounds_m) for frame in frames) if len(points) >= FEWEST_POINTS)
    for number, points in enumerate(usable):
        if number % stride == 0:
            kept.append(points)
        if len(kept) > MOST_FRAMES:
            kept, stride = kept[::2], stride * 2
    if len(kept) < FEWEST_FRAMES:
        raise InputError(
            f"Telling what stands still from what moves takes at least {FEWEST_FRAMES} frames of one fixed site, "
            f"and 16 is better. There are {len(kept)} with {FEWEST_POINTS} or more points in range."
        )
    centre = np.median([np.median(points[::16], axis=0) for points in kept], axis=0)
    low = np.maximum(np.min([points.min(axis=0) for points in kept], axis=0), centre - REACH_M)
    high = np.minimum(np.max([points.max(axis=0) for points in kept], axis=0), centre + REACH_M)
    x0, y0, z0, x1, y1, z1 = (np.concatenate([np.floor(low * 10), np.ceil(high * 10)], dtype=float) / 10).tolist()
    bounds_m = x0, y0, z0, x1, y1, z1
    for index, points in enumerate(kept):
        kept[index] = crop(points, bounds_m)
    return Survey(kept, bounds_m, stride)


def crop(points: np.ndarray, bounds_m: Bounds | None) -> np.ndarray:
    """The (N, 3) float32 points inside the bounds."""
    inside = np.ones(len(points), bool)
    for axis in range(3 if bounds_m else 0):
        assert bounds_m
        inside &= (points[:, axis] >= bounds_m[axis]) & (points[:, axis] <= bounds_m[axis + 3])
    return np.ascontiguousarray((points if inside.all() else points.compress(inside, axis=0))[:, :3], np.float32)


def fit_ground(sample: Survey) -> HeightField:
    """Each frame's own rough estimate, pooled, and then drawn onto the points of open ground."""
    low, high = np.reshape(sample.bounds_m, (2, 3))[:, :2]
    cell_m = max(_GROUND_CELL_M, float((high - low).max()) / _MOST_GROUND_CELLS)
    shape = tuple(np.ceil((high - low) / cell_m).astype(int) + 2)
    nodes = np.indices(shape).reshape(2, -1).T * cell_m + low
    # Traffic can only raise a frame's estimate.
    heights = np.quantile([estimate_ground(points).at(nodes) for points in sample.frames], 0.35, axis=0).reshape(shape)
    for below_m, above_m in ((0.3, CLEARANCE_M), (0.12, 0.12)):
        ground = HeightField((low[0], low[1]), cell_m, ndimage.gaussian_filter(heights, 0.7, mode="nearest"))
        total, count = np.zeros((2, len(nodes)))
        for points in sample.frames:
            rise = points[:, 2] - ground.at(points)
            cells = ((points[:, 0] - low[0]) / cell_m + 0.5).astype(int) * shape[1]
            cells += ((points[:, 1] - low[1]) / cell_m + 0.5).astype(int)
            covered = np.zeros(len(nodes), bool)
            covered[cells[(rise > CLEARANCE_M) & (rise < 1.5)]] = True
            bare = (rise > -below_m) & (rise < above_m) & ~covered[cells]
            total += np.bincount(cells[bare], rise[bare], len(nodes))
            count += np.bincount(cells[bare], minlength=len(nodes))
        weight = np.minimum(count, 8)
        heights = ground.heights + fill_gaps(
            (total / np.maximum(count, 1) * weight).reshape(shape), weight.reshape(shape)
        )
    # Sensors disagree by centimetres, which grazing rays would turn into ragged rings. A median keeps the kerbs.
    heights = ndimage.gaussian_filter(ndimage.median_filter(heights, 5, mode="nearest"), 0.6, mode="nearest")
    return HeightField((float(low[0]), float(low[1])), cell_m, heights)
