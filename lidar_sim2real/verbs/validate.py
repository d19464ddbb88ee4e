"""The `validate` verb."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.validation import validate_detector


def validate(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    labels: str | Path,
    convention: str | Path | None = None,
    kit: str | Path | None = None,
    split: str | None = None,
    count: PositiveInt | None = None,
    min_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
    range_m: PositiveFloat | None = None,
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.3,
    thorough: bool = False,
    columns: int | None = None,
    out: str | Path = "outputs/validate",
) -> Outcome:
    """Measure a detector on your labelled frames, and show what it gets wrong.

    Args:
        checkpoint: a shipped name or a path, or several to fuse.
        labels: a folder or zip with clouds and their labels, from `simulate`, `label`, LUMPI, UT-LUMPI, KITTI,
            Apollo, CVAT, SUSTechPOINTS or OpenPCDet.
        convention: how boxes are named and drawn: a preset or a file. By default, as the labels' layout has them.
        kit: a challenge's starting kit, whose forbidden frames are then recognised under any name.
        split: use only the frames that a list names: its file, or `val` for ImageSets/val.txt in or beside `labels`.
        count: use at most this many frames, evenly spread.
        min_iou: the 3D IoU from which a detection matches a label.
        range_m: score within this distance. By default, within the benchmark's own range.
        min_score: the score from which errors are counted and pictured. AP uses every detection.
        thorough: fuse eight flipped and turned views of each frame, for slower and better detection.
        columns: values per point in `.bin` files, where their layout doesn't say.
        out: the folder to write to.

    Examples:
        lidar-sim2real validate checkpoint=street labels=kitti/object/training count=500
        lidar-sim2real validate checkpoint=lumpi labels=LUMPI/Measurement4 kit=starting_kit count=200
    """
    from lidar_sim2real.detection.detector import Detector

    frames = LabelledSet(labels, kit, "validation", columns, count, split=split)
    scorer = LabelledScorer(frames.source, min_iou, range_m)
    detector = Detector.load(checkpoint, thorough, convention=convention)
    detector = detector.for_data(frames.source.convention, f"the {frames.layout} layout")
    return validate_detector(detector, frames, scorer, min_score, Path(out))
