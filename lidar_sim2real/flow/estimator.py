"""Optical flow from two scans: the class that users call."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from lidar_sim2real.flow.candidates import enlarge, geometric_flow
from lidar_sim2real.flow.pair import Observed, ScanPair
from lidar_sim2real.formats.flow import benchmark_window
from lidar_sim2real.formats.flow_folders import find_calibration, read_camera
from lidar_sim2real.formats.flow_grid import read_scan_or_grid
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.guard.provenance import Provenance

if TYPE_CHECKING:
    from lidar_sim2real.flow.networks.base import FlowNetwork

GEOMETRY = "geometry"
PAIRS_AT_ONCE = 2


@dataclass(frozen=True)
class PairFiles:
    """Pairs of scans on disk, and how to read them."""

    pairs: Sequence[tuple[Path, Path]]
    calibration: str | Path | None = None  # by default, the one beside each scan
    image_size: tuple[int, int] | None = None
    columns: int | None = None
    grid_only: bool = False
    deskew: bool = True

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[ScanPair, Camera]:
        first, second = (read_scan_or_grid(path, self.columns) for path in self.pairs[index])
        camera = read_camera(self.calibration or find_calibration(self.pairs[index][0]), self.image_size)
        return ScanPair(first, second, self.grid_only, self.deskew), camera


@dataclass(frozen=True)
class FlowEstimator:
    network: "FlowNetwork | None" = None  # None is geometry alone, which needs no torch
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def load(cls, checkpoint: str | Path = "flow") -> Self:
        """A shipped name, `geometry`, or the path of a checkpoint."""
        if checkpoint == GEOMETRY:
            return cls()
        from lidar_sim2real.flow.model import load_network

        return cls(*load_network(checkpoint))

    def __call__(
        self,
        first: np.ndarray,
        second: np.ndarray,
        camera: Camera,
        full_image: bool = False,
        grid_only: bool = False,
        deskew: bool = True,
    ) -> np.ndarray:
        """(H, W, 2) flow in pixels, from two (N, 3) or (N, 4) scans or two (64, 384, 2) grids."""
        return self.estimate(ScanPair(first, second, grid_only, deskew), camera, full_image)

    def estimate(self, pair: Observed, camera: Camera, full_image: bool = False) -> np.ndarray:
        window = (0, 0, camera.width, camera.height) if full_image else benchmark_window(camera.width, camera.height)
        if self.network is not None:
            return self.network.infer(pair, camera, window)
        view = camera.cropped(*window)
        return enlarge(geometric_flow(pair.motion, view), view)

    def along(self, files: PairFiles, full_image: bool = False) -> Iterator[np.ndarray]:
        """Each pair's flow in order. The next ones are worked out while the caller handles this one."""
        with ThreadPoolExecutor(PAIRS_AT_ONCE) as pool:
            pending: deque[Future[np.ndarray]] = deque()
            for index in range(len(files)):
                pending.append(pool.submit(lambda i: self.estimate(*files[i], full_image), index))
                if len(pending) > PAIRS_AT_ONCE:
                    yield pending.popleft().result()
            yield from (last.result() for last in pending)
