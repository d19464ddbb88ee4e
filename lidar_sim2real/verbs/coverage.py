"""Measure a detector at a fixed site that has no labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Dataset
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.coverage import RESULTS, measure_coverage
from lidar_sim2real.storage import check_replaceable


def coverage(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    frames: str | Path,
    kit: str | Path | None = None,
    dataset: Dataset | None = None,
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.3,
    thorough: bool = False,
    columns: PositiveInt | None = None,
    topic: str | None = None,
    out: str | Path = "outputs/coverage",
) -> Outcome:
    """Measure a detector at a fixed site without labels: how much traffic it boxes, and how many boxes are false.

    Args:
        checkpoint: a shipped name or a path. Several in a list are fused.
        frames: a folder, zip or ROS bag of the site's frames: 16 or more, best some seconds apart.
        kit: a starting kit. Its forbidden frames are left out under any name, and only its range is measured.
        dataset: give lumpi for renamed frames of LUMPI's Measurement4, to leave out its forbidden ids without a kit.
        min_score: the score from which a box counts as confident.
        thorough: fuse eight flipped and turned views of each frame.
        columns: values per point in .bin files, where their layout doesn't say.
        topic: which of a bag's point cloud topics to read, if it has several.
        out: the folder to write to.

    Examples:
        lidar-sim2real coverage checkpoint=lumpi frames=Measurement4/lidar kit=starting_kit
    """
    from lidar_sim2real.detection.detector import Detector

    out = Path(out)
    check_replaceable(*(out / name for name in RESULTS))
    files = find_frames(frames, columns, topic)
    return measure_coverage(Detector.load(checkpoint, thorough), files, Guard(kit, dataset), min_score, out)
