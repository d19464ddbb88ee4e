"""A few permitted real frames of the test site, and what stands still in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lidar_sim2real.challenges.urbantwin.entry import POINTS_PER_FRAME
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import RealFrame
from lidar_sim2real.simulation.twin.background import Background, PointClass
from lidar_sim2real.simulation.twin.site_frames import MOST_FRAMES, SiteFrames, read_site


@dataclass(frozen=True, eq=False)
class RealSite:
    frames: SiteFrames
    background: Background
    records: dict[FrameFile, RealFrame]

    @classmethod
    def read(cls, files: Sequence[FrameFile], guard: Guard, track: Track) -> Self:
        """From frames that are spread over all that the guard has not left out already."""
        files = spread([file for file in files if file.path not in guard.left_out], MOST_FRAMES)
        frames, records = read_site(files, guard, track.point_cloud_range, "calibration")
        return cls(frames, Background(frames), records)

    def structure_shares(self, points: np.ndarray, boxes: Boxes) -> np.ndarray:
        """(N,) the share of each box's points above the ground that are static structure, all in the frame's own axes.

        Parked cars and people who stand are not structure.
        """
        level = self.frames.level(points)
        classes = self.background.classify(level)
        raised = classes != PointClass.GROUND
        is_structure = classes[raised] == PointClass.STRUCTURE
        held = rows_inside(level[raised], self.frames.levelling.to_level(boxes))
        return np.array([is_structure[rows].mean() if len(rows) else 0 for rows in held], np.float64)


def spread(files: Sequence[FrameFile], count: int) -> list[FrameFile]:
    """At most so many, evenly spaced."""
    count = min(count, len(files))
    return [files[row * len(files) // count] for row in range(count)]


def thinned_like_the_kit(points: np.ndarray) -> np.ndarray:
    """Always the same points of a frame. A detector is judged at the density at which it will be tested."""
    kept = np.random.default_rng(0).choice(len(points), min(len(points), POINTS_PER_FRAME), replace=False)
    return points[kept]
