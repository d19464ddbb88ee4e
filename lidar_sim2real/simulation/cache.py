"""Simulated frames kept on disk between runs."""

import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame
from lidar_sim2real.reuse import reuse_key

_KEYS_KEPT = 12


class FrameCache:
    """Entries appear whole, so parallel runs may share them. A cache that can't be used is only slower."""

    def __init__(self, key: str) -> None:
        """`key` is a `reuse_key` of whatever makes the entries: its settings, input files and code."""
        root = Path(os.environ.get("LIDAR_SIM2REAL_CACHE") or user_cache_path("lidar-sim2real"))
        self.folder = root / f"scenes-{reuse_key(key, FrameCache)}"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            os.utime(self.folder)
            for stale in sorted(root.glob("scenes-" + "[0-9a-f]" * 16), key=os.path.getmtime)[:-_KEYS_KEPT]:
                shutil.rmtree(stale)

    def arrays(self, index: int, make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        path = self.folder / f"{index}.npz"
        with suppress(OSError, BadZipFile, EOFError), np.load(path) as stored:
            return list(stored.values())
        arrays = make()
        partial = self.folder / f"partial-{uuid.uuid4().hex}.npz"
        with suppress(OSError):
            try:
                np.savez(partial, *arrays)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return arrays

    def frames(self, index: int, make: Callable[[], list[LabelledFrame]]) -> list[LabelledFrame]:
        def flattened() -> list[np.ndarray]:
            return [array for frame in make() for array in (frame.points, *vars(frame.boxes).values())]

        arrays = self.arrays(index, flattened)
        per_frame = 1 + len(fields(Boxes))
        records = (arrays[start : start + per_frame] for start in range(0, len(arrays), per_frame))
        return [LabelledFrame(points, Boxes(*columns)) for points, *columns in records]
