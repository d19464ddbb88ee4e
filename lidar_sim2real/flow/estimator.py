"""Optical flow from two scans: the class that users call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from lidar_sim2real.flow.candidates import enlarge, geometric_flow
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.flow.pair import Detect, InputScan, Observed, ScanPair
from lidar_sim2real.formats.flow import benchmark_window
from lidar_sim2real.formats.scene_flow import SceneFlow
from lidar_sim2real.geometry.plausibility import ImplausiblePoints, tolerate_odd_frames
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.processes import map_in_threads

if TYPE_CHECKING:
    from lidar_sim2real.flow.networks.base import FlowNetwork

GEOMETRY = "geometry"
USUAL_DETECTOR = "street"
NO_DETECTOR = "none"


class PairResult(NamedTuple):
    flow: np.ndarray  # (H, W, 2)
    scene_flow: SceneFlow | None  # if it was asked for, and the scans could be used


@dataclass(frozen=True)
class FlowEstimator:
    network: "FlowNetwork | None" = None  # without it and the detector, this is geometry alone and needs no torch
    provenance: Provenance = field(default_factory=Provenance)  # of both
    detect: Detect | None = None

    @classmethod
    def load(cls, checkpoint: str | Path = "flow", detector: str | Path | None = None) -> Self:
        """`checkpoint` is a shipped name, `geometry` or a path.

        `detector` is a checkpoint that finds the vehicles, or `none`. By default it is `street`, but `geometry` and
        the paper's network go without.
        """
        estimator = cls()
        if checkpoint != GEOMETRY:
            from lidar_sim2real.flow.model import load_network

            estimator = cls(*load_network(checkpoint))
        if detector is None and estimator.network and estimator.network.reads_motion:
            detector = USUAL_DETECTOR
        if detector is None or detector == NO_DETECTOR:
            return estimator
        from lidar_sim2real.flow.detecting import RoadUserFinder

        detect = RoadUserFinder(detector)
        return replace(estimator, provenance=estimator.provenance.including(detect.provenance), detect=detect)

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
        return self.estimate(self.pair(first, second, grid_only, deskew), camera, full_image)

    def scene_flow(
        self, first: np.ndarray, second: np.ndarray, deskew: bool = True, all_round: bool = True
    ) -> SceneFlow:
        """The 3D motion of each point of the first scan, and whether it moves. It needs no camera."""
        return self.pair(first, second, deskew=deskew, all_round=all_round).scene_flow

    def pair(
        self,
        first: np.ndarray,
        second: np.ndarray,
        grid_only: bool = False,
        deskew: bool = True,
        all_round: bool = False,
    ) -> ScanPair:
        """Two checked scans, which are matched once for both `estimate` and their `scene_flow`."""
        earlier = InputScan.checked(first, "The first scan")
        later = InputScan.checked(second, "The second scan")
        return ScanPair(earlier, later, grid_only, deskew, all_round, self.detect)

    def estimate(self, pair: Observed, camera: Camera, full_image: bool = False) -> np.ndarray:
        window = _window(camera, full_image)
        if self.network is not None:
            return self.network.infer(pair, camera, window)
        view = camera.cropped(*window)
        return enlarge(geometric_flow(pair.motion, view), view)

    def along(self, files: PairFiles, full_image: bool = False, scene_flow: bool = False) -> Iterator[PairResult]:
        """Each pair's result in order. A few implausible scans give flow that is NaN, and many an error."""

        def result_of(index: int) -> PairResult | ImplausiblePoints:
            try:
                pair = files.pair(index, self.detect)
                flow = self.estimate(pair, files.camera(index), full_image)
                return PairResult(flow, pair.scene_flow if scene_flow else None)
            except ImplausiblePoints as error:
                return error

        # The next ones are worked out while the caller handles this one.
        for index, result in enumerate(tolerate_odd_frames(map_in_threads(result_of, range(len(files))))):
            if isinstance(result, ImplausiblePoints):
                _, _, width, height = _window(files.camera(index), full_image)
                yield PairResult(np.full((height, width, 2), np.nan, np.float32), None)
            else:
                yield result


def _window(camera: Camera, full_image: bool) -> tuple[int, int, int, int]:
    return (0, 0, camera.width, camera.height) if full_image else benchmark_window(camera.width, camera.height)
