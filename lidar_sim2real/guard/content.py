"""Recognising a frame by its points: renamed, shuffled, thinned, at full density, or saved with less precision."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock

import numpy as np

from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.geometry.points import without_null_returns

SKETCH_SIZE = 256
# Two real frames share about 5 % of their points; two thinnings of one frame to a quarter share a quarter.
SHARED_LIMIT = 0.14
ROUNDED_SHARED_LIMIT = 0.7  # rounded, different frames coincide in far more of their points
_CHANCE_DEVIATIONS = 4.3  # keeps chance from deciding when few points are compared
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)

Rounding = Callable[[np.ndarray], np.ndarray]


def _to_grid(steps_per_m: int, whole: Rounding, points: np.ndarray) -> np.ndarray:
    return whole(points.astype(np.float64) * steps_per_m) / steps_per_m


def _to_float16(points: np.ndarray) -> np.ndarray:
    limit = np.finfo(np.float16).max
    return points.clip(-limit, limit).astype(np.float16).astype(np.float32)


def _to_two_decimals_in_float16(points: np.ndarray) -> np.ndarray:
    return _to_float16(_to_grid(100, np.rint, points))


# The ways in which saving loses more than the millimetre to which points are hashed.
_GRID_ROUNDINGS: dict[int, list[Rounding]] = {  # by steps a metre: two decimals, and the other usual scales of LAS
    100: [partial(_to_grid, 100, whole) for whole in (np.rint, np.trunc, np.floor)],
    **{steps: [partial(_to_grid, steps, np.rint)] for steps in (50, 200, 250, 500)},
}
_FLOAT16_ROUNDINGS: list[Rounding] = [_to_float16, _to_two_decimals_in_float16]
_ROUNDINGS = (*chain(*_GRID_ROUNDINGS.values()), *_FLOAT16_ROUNDINGS)


def _roundings_of(points: np.ndarray) -> list[Rounding]:
    """Those that the (N, 3 or more) points could have been through."""
    sample = np.asarray(points[:: len(points) // 500 + 1, :3], np.float64)
    found: list[Rounding] = []
    for steps_per_m in sorted(_GRID_ROUNDINGS):
        if np.allclose(_to_grid(steps_per_m, np.rint, sample), sample, rtol=0, atol=1e-4):
            found += _GRID_ROUNDINGS[steps_per_m]
            break
    if np.allclose(_to_float16(sample), sample, rtol=0, atol=6e-4):
        found += _FLOAT16_ROUNDINGS
    return found


def point_hashes(points: np.ndarray) -> np.ndarray:
    """Sorted, distinct uint32 hashes of (N, 3 or more) points to the millimetre, which survives being saved as text."""
    points = np.asarray(without_null_returns(points))
    mixed = np.zeros(len(points), np.uint64)
    for column, mixer in zip(points.T, _MIXERS, strict=False):
        millimetres = np.rint(np.clip(column, -1e9, 1e9) * np.float64(1000)).astype(np.int64)
        mixed = (mixed + millimetres.view(np.uint64)) * mixer
        mixed ^= mixed >> np.uint64(29)
    hashes = np.sort((mixed >> np.uint64(32)).astype(np.uint32))
    return hashes[np.diff(hashes, prepend=-1) != 0]


def sketch_of(hashes: np.ndarray) -> str:
    """The lowest hashes: a sample of the points that any copy of the frame would pick too."""
    return hashes[:SKETCH_SIZE].astype(">u4").tobytes().hex()


class FrameIndex:
    """The point hashes of named frames, in memory only. With a `rounding`, those of the frames saved that way."""

    def __init__(self, frames: Iterable[tuple[str, np.ndarray]], rounding: Rounding | None = None) -> None:
        self._limit = ROUNDED_SHARED_LIMIT if rounding else SHARED_LIMIT
        self._names: list[str] = []
        keys = [np.empty(0, np.uint64)]
        for owner, (name, points) in enumerate(frames):
            self._names.append(name)
            hashes = point_hashes(rounding(points[:, :3]) if rounding else points)
            keys.append(hashes.astype(np.uint64) << np.uint64(32) | np.uint64(owner))
        ordered = np.sort(np.concatenate(keys))
        self._hashes = (ordered >> np.uint64(32)).astype(np.uint32)
        self._owners = ordered.astype(np.int32)
        self._sizes = self._count(self._owners)

    def match(self, hashes: np.ndarray) -> str | None:
        """The name of the frame that these hashes come from, if any."""
        return self._match(hashes, self._sizes)

    def match_sketch(self, sketch: str) -> str | None:
        hashes = np.frombuffer(bytes.fromhex(sketch), ">u4").astype(np.uint32)
        if len(hashes) < SKETCH_SIZE:
            return self.match(hashes)
        return self._match(hashes, self._count(self._owners[: np.searchsorted(self._hashes, hashes[-1], "right")]))

    def _match(self, hashes: np.ndarray, sizes: np.ndarray) -> str | None:
        if not self._names:
            return None
        starts = np.searchsorted(self._hashes, hashes)
        runs = np.searchsorted(self._hashes, hashes, "right") - starts
        rows = np.repeat(starts - np.cumsum(runs) + runs, runs) + np.arange(runs.sum())
        compared = np.maximum(np.minimum(sizes, len(hashes)), 1)
        chance = _CHANCE_DEVIATIONS * np.sqrt(self._limit * (1 - self._limit) / compared)
        excess = self._count(self._owners[rows]) / compared - self._limit - chance
        return self._names[excess.argmax()] if excess.max() > 0 else None

    def _count(self, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners, minlength=len(self._names))


class KnownFrames:
    """Named frame files, which are recognised however they were saved again. They are read when first needed."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths
        self._indices: dict[Rounding | None, FrameIndex] = {}
        self._lock = Lock()

    def match(self, points: np.ndarray, hashes: np.ndarray | None = None) -> str | None:
        """The name of the frame that these (N, 3 or more) points are a copy of. `hashes` saves hashing them again."""
        hashes = point_hashes(points) if hashes is None else hashes
        indices = map(self._index, (None, *_roundings_of(points)))
        return next(filter(None, (index.match(hashes) for index in indices)), None)

    def match_sketch(self, sketch: str) -> str | None:
        indices = map(self._index, (None, *_ROUNDINGS))
        return next(filter(None, (index.match_sketch(sketch) for index in indices)), None)

    def _index(self, rounding: Rounding | None) -> FrameIndex:
        with self._lock:
            if rounding not in self._indices:
                frames = ((name, read_cloud(path)) for name, path in self._paths.items())
                self._indices[rounding] = FrameIndex(frames, rounding)
        return self._indices[rounding]
