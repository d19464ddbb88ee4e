"""Recognising a frame by its points: renamed, shuffled, thinned, at full density or saved in another format."""

from collections.abc import Iterable

import numpy as np

from lidar_sim2real.formats.clouds import without_null_returns

SKETCH_SIZE = 256
# Two real frames share about 5 % of their points; two thinnings of one frame to a quarter share a quarter.
SHARED_LIMIT = 0.14
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


def point_hashes(points: np.ndarray) -> np.ndarray:
    """Sorted, distinct uint32 hashes of the points to the millimetre, which survives being saved as text."""
    points = without_null_returns(points)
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
    """The point hashes of named frames, in memory only."""

    def __init__(self, frames: Iterable[tuple[str, np.ndarray]]) -> None:
        self._names: list[str] = []
        keys = [np.empty(0, np.uint64)]
        for owner, (name, points) in enumerate(frames):
            self._names.append(name)
            keys.append(point_hashes(points).astype(np.uint64) << np.uint64(32) | np.uint64(owner))
        ordered = np.sort(np.concatenate(keys))
        self._hashes, self._owners = (ordered >> np.uint64(32)).astype(np.uint32), ordered.astype(np.int32)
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
        # The second term keeps chance from deciding when few points are compared.
        excess = self._count(self._owners[rows]) / compared - SHARED_LIMIT - 1.5 / np.sqrt(compared)
        return self._names[excess.argmax()] if excess.max() > 0 else None

    def _count(self, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners, minlength=len(self._names))
