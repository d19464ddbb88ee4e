"""A bounded sample of a fixed site's frames, all levelled by one transform."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.v2x_real import of_the_tracks_sensor
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.geometry.points import Bounds, crop, within, without_null_returns
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import RealFrame, Use

FEWEST_FRAMES = 4
MOST_FRAMES = 40
FEWEST_POINTS = 100
REACH_M = np.array([100, 100, 40])
_POOLED_POINTS = 2000  # of each frame, to level the site by


@dataclass(frozen=True, eq=False)
class SiteFrames:
    frames: list[np.ndarray]  # (N, 3) float32 each, in the level axes, evenly spread over the recording
    levelling: Levelling
    range_m: Bounds | None  # what was asked for, in the frames' own axes
    bounds_m: Bounds  # what the frames cover of that, in the level axes
    is_whole: bool  # whether these are all the recording's frames

    def select(self, points: np.ndarray) -> np.ndarray:
        """The rows of a frame's (N, 3 or more) points that lie in the site, still in the frame's own axes."""
        points = crop(without_null_returns(points), self.range_m)
        return points[within(self.levelling.points(points), self.bounds_m)]

    def level(self, points: np.ndarray) -> np.ndarray:
        """The same points as `frames` has them."""
        return np.ascontiguousarray(self.levelling.points(self.select(points[:, :3])))


def read_site(
    files: Sequence[FrameFile], guard: Guard, range_m: Bounds | None, use: Use
) -> tuple[SiteFrames, dict[FrameFile, RealFrame]]:
    """A sample of the frames that the guard admits, and the record of each admitted file."""
    files = of_the_tracks_sensor(files)
    by_path = {file.path: file for file in files}
    records = {}

    def admitted() -> Iterator[np.ndarray]:
        for frame in guard.admit(progress.track(files, "Reading frames"), use):
            records[by_path[frame.path]] = frame.record
            yield frame.points

    try:
        return sample_site(admitted(), range_m), records
    except ImplausiblePoints as error:
        raise ImplausiblePoints(f"{files[0].path.parent}: {error}") from error


def sample_site(frames: Iterable[np.ndarray], range_m: Bounds | None = None) -> SiteFrames:
    """Stream through any number of (N, 3 or more) frames, and keep at most `MOST_FRAMES` that aren't nearly empty."""
    kept: list[np.ndarray] = []
    stride = 1
    for number, points in enumerate(_usable(crop(frame[:, :3], range_m) for frame in frames)):
        if number % stride == 0:
            kept.append(points)
        if len(kept) > MOST_FRAMES:
            kept = kept[::2]
            stride *= 2
    _check_count(kept)

    rng = np.random.default_rng(0)
    pooled = np.concatenate([rng.choice(points, min(len(points), _POOLED_POINTS), replace=False) for points in kept])
    levelling = find_levelling(pooled, sensor_at_origin=False)
    for index, points in enumerate(kept):  # in place, so that the frames are never held twice
        kept[index] = levelling.points(points)
    bounds_m = _covered_bounds(kept)
    for index, points in enumerate(kept):
        kept[index] = np.ascontiguousarray(crop(points, bounds_m))
    kept = list(_usable(kept))
    _check_count(kept)
    return SiteFrames(kept, levelling, range_m, bounds_m, is_whole=stride == 1)


def _usable(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return (points for points in frames if len(points) >= FEWEST_POINTS)


def _check_count(frames: list[np.ndarray]) -> None:
    if len(frames) < FEWEST_FRAMES:
        raise InputError(
            f"Telling what stands still from what moves takes at least {FEWEST_FRAMES} frames of one fixed site, "
            f"and 16 is better. There are {len(frames)} with {FEWEST_POINTS} or more points in range."
        )


def _covered_bounds(frames: list[np.ndarray]) -> Bounds:
    """In whole decimetres, and no further than `REACH_M` from the middle."""
    middle = np.median([np.median(points[::16], axis=0) for points in frames], axis=0)
    low = np.maximum(np.min([points.min(axis=0) for points in frames], axis=0), middle - REACH_M)
    high = np.minimum(np.max([points.max(axis=0) for points in frames], axis=0), middle + REACH_M)
    x0, y0, z0, x1, y1, z1 = (np.concatenate([np.floor(low * 10), np.floor(high * 10) + 1], dtype=float) / 10).tolist()
    return x0, y0, z0, x1, y1, z1
