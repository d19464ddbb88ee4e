"""A detector, as flow uses it."""

from pathlib import Path

import numpy as np

from lidar_sim2real.detection.detector import Detector
from lidar_sim2real.detection.second_stage import RoiRefiner
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling


class RoadUserFinder:
    def __init__(self, checkpoint: str | Path) -> None:
        self._detector = Detector.load(checkpoint)
        self.provenance = self._detector.provenance
        for network in self._detector.networks:
            if isinstance(network.second_stage, RoiRefiner):
                network.second_stage.passes = 1  # matching needs a box only to within its margin

    def __call__(self, points: np.ndarray) -> Boxes:
        """Among (N, 3) points that are already level. They may be a part of a scan that shows no ground."""
        return self._detector.detect(points, Levelling()).boxes
