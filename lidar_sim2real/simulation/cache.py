"""Simulated frames kept on disk, keyed by their config and by the simulator's own source."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame

_CONFIGS_KEPT = 6


@cache
def _source_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).digest()


class FrameCache:
    """Entries appear whole, so parallel runs may share them. A cache that can't be used is only slower."""

    def __init__(self, key: str) -> None:
        root = Path(os.environ.get("LIDAR_SIM2REAL_CACHE") or user_cache_path("lidar-sim2real"))
        self.folder = root / f"scenes-{hashlib.sha256(key.encode() + _source_digest()).hexdigest()[:16]}"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            os.utime(self.folder)
            for stale in sorted(root.glob("scenes-" + "[0-9a-f]" * 16), key=os.path.getmtime)[:-_CONFIGS_KEPT]:
                shutil.rmtree(stale)

    def arrays(self, index: int, make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        path = self.folder / f"{index}.npz"
        with suppress(OSError, BadZipFile, EOFError), np.load(path) as stored:
            return list(stored.values())
        arrays, partial = make(), self.folder / f"partial-{uuid.uuid4().hex}.npz"
        with suppress(OSError):
            try:
                np.savez(partial, *arrays)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return arrays

    def frames(self, index: int, make: Callable[[], list[LabelledFrame]]) -> list[LabelledFrame]:
        """Points, box values and class names survive; ids and velocities don't."""
        arrays = self.arrays(
            index, lambda: [part for f in make() for part in (f.points, f.boxes.values, f.boxes.names)]
        )
        return [LabelledFrame(arrays[at], Boxes.of(*arrays[at + 1 : at + 3])) for at in range(0, len(arrays), 3)]
