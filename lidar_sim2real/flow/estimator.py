"""Optical flow from two scans: the class that users call."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from lidar_sim2real.flow.candidates import enlarge, geometric_flow
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.flow.pair import InputScan, Observed, ScanPair
from lidar_sim2real.formats.flow import benchmark_window
from lidar_sim2real.geometry.plausibility import ImplausiblePoints, tolerate_odd_frames
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.processes import map_in_threads

if TYPE_CHECKING:
    from lidar_sim2real.flow.networks.base import FlowNetwork

GEOMETRY = "geometry"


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
        """(H, W, 2) flow in pixels, from two (N, 3) or (N, 4) scans in the sensor's axes, or (64, 384, 2) grids."""
        earlier = InputScan.checked(first, "The first scan")
        later = InputScan.checked(second, "The second scan")
        return self.estimate(ScanPair(earlier, later, grid_only, deskew), camera, full_image)

    def estimate(self, pair: Observed, camera: Camera, full_image: bool = False) -> np.ndarray:
        window = _window(camera, full_image)
        if self.network is not None:
            return self.network.infer(pair, camera, window)
        view = camera.cropped(*window)
        return enlarge(geometric_flow(pair.motion, view), view)

    def along(self, files: PairFiles, full_image: bool = False) -> Iterator[np.ndarray]:
        """Each pair's (H, W, 2) flow in order. A few implausible scans give NaN, and many an error."""
        for index, result in enumerate(tolerate_odd_frames(self._results(files, full_image))):
            if isinstance(result, ImplausiblePoints):
                _, _, width, height = _window(files.camera(index), full_image)
                yield np.full((height, width, 2), np.nan, np.float32)
            else:
                yield result

    def _results(self, files: PairFiles, full_image: bool) -> Iterator[np.ndarray | ImplausiblePoints]:
        """The next ones are worked out while the caller handles this one."""

        def result_of(index: int) -> np.ndarray | ImplausiblePoints:
            try:
                return self.estimate(*files[index], full_image)
            except ImplausiblePoints as error:
                return error

        return map_in_threads(result_of, range(len(files)))


def _window(camera: Camera, full_image: bool) -> tuple[int, int, int, int]:
    return (0, 0, camera.width, camera.height) if full_image else benchmark_window(camera.width, camera.height)
