"""A detector's quality at a fixed site without labels: does it box what comes and goes, and leave the rest alone?"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.simulation.twin.background import PointClass

FEWEST_POINTS = 3  # a box with fewer above the ground stands on nothing
ON_TRAFFIC = "on traffic"
ON_STILL = "on a still object"
ON_STRUCTURE = "on structure"
ON_NOTHING = "on nothing"
_VERDICTS: dict[int, str] = {
    PointClass.TRANSIENT: ON_TRAFFIC,
    PointClass.STILL: ON_STILL,
    PointClass.STRUCTURE: ON_STRUCTURE,
}


@dataclass(frozen=True, eq=False)
class FrameCoverage:
    transient: int  # points
    missed: np.ndarray  # the rows of the transient points that no box covers
    boxes: Boxes  # each object once
    verdicts: list[str]  # what each box stands on

    def counts(self) -> Counter[str]:
        """These add up over frames."""
        return Counter(self.verdicts) + Counter(
            transient=self.transient, missed=len(self.missed), boxes=len(self.boxes)
        )


def cover(points: np.ndarray, classes: np.ndarray, boxes: Boxes) -> FrameCoverage:
    """From (N, 3) points, their (N,) `PointClass` and boxes, all in the site's level axes.

    A box stands on the class that most of its points above the ground belong to. Boxes get no margin.
    """
    boxes = boxes[np.sort(np.unique(boxes.values, axis=0, return_index=True)[1])]  # not again for a second class
    raised = np.flatnonzero(classes != PointClass.GROUND)
    missed = classes == PointClass.TRANSIENT
    verdicts = []
    transient = int(missed.sum())
    for inside in rows_inside(points[raised], boxes):
        missed[raised[inside]] = False
        enough = len(inside) >= FEWEST_POINTS
        verdicts.append(_VERDICTS[int(np.bincount(classes[raised[inside]]).argmax())] if enough else ON_NOTHING)
    return FrameCoverage(transient, np.flatnonzero(missed), boxes, verdicts)


def coverage_scores(counts: Counter[str]) -> dict[str, float | None]:
    """None where there is nothing to take a share of."""

    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    return {
        "coverage": share(counts["transient"] - counts["missed"], counts["transient"]),
        "false_boxes": share(counts[ON_STRUCTURE] + counts[ON_NOTHING], counts["boxes"]),
        "on_structure": share(counts[ON_STRUCTURE], counts["boxes"]),
        "on_nothing": share(counts[ON_NOTHING], counts["boxes"]),
        "on_still_objects": share(counts[ON_STILL], counts["boxes"]),
        "boxes": counts["boxes"],
    }
