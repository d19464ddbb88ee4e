"""An augmentation of your own."""

import numpy as np

from lidar_sim2real.detection.augmentations import Augmentation
from lidar_sim2real.geometry.boxes import LabelledFrame


class PointJitter(Augmentation):
    """Moves every point by Gaussian noise."""

    def __init__(self, deviation_m: float = 0.02) -> None:
        self.deviation_m = deviation_m

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        points = frame.points.copy()
        points[:, :3] += rng.normal(0, self.deviation_m, (len(points), 3))
        return LabelledFrame(points, frame.boxes)
