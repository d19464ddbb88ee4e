"""The `calibrate` verb."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.calibration import RESULTS, calibrate_detector
from lidar_sim2real.storage import check_replaceable


def calibrate(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    labels: str | Path,
    convention: str | Path | None = None,
    kit: str | Path | None = None,
    count: Annotated[int, Field(ge=1, le=500)] = 100,
    thorough: bool = False,
    columns: PositiveInt | None = None,
    out: str | Path = "outputs/calibrate",
) -> Outcome:
    """Fit a detector's box sizes, classes and scores to a few of your labelled frames.

    It writes convention.yaml, which other verbs take as convention=. The network stays as it is.

    Args:
        checkpoint: a shipped name or a path, or several to fuse.
        labels: a folder or zip with clouds and their labels, as for `validate`. Five busy frames are enough for cars.
        convention: where the fit starts, and stays if labels are few. By default, the preset that fits them best.
        kit: a challenge's starting kit, whose forbidden frames are then recognised under any name.
        count: use at most this many frames, evenly spread.
        thorough: fit to the boxes that thorough=true gives, which fuses eight views of each frame.
        columns: values per point in `.bin` files, where their layout doesn't say.
        out: the folder to write to.

    Examples:
        lidar-sim2real calibrate checkpoint=street labels=my_frames
        lidar-sim2real calibrate checkpoint=lumpi labels=LUMPI/Measurement4 kit=starting_kit
    """
    out = Path(out)
    check_replaceable(*(out / name for name in RESULTS))
    frames = LabelledSet(labels, kit, "label_statistics", columns, count)

    from lidar_sim2real.detection.detector import Detector

    detector = Detector.load(checkpoint, thorough, convention=convention)
    return calibrate_detector(detector.for_data(frames.source.convention, f"the {frames.layout} layout"), frames, out)
