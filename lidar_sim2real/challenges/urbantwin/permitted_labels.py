"""Which of a recording's labels resemble the test frames' most."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import lumpi
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.formats.labelled_sets import LabelledFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.points import within
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.ids import LUMPI_MEASUREMENT
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.kinds import UNKNOWN

MOST_FRAMES = 150
FEWEST_FRAMES = 12
_LATEST_SHARE = 0.25  # LUMPI's labels drift, as fewer are corrected by hand. This starts near its frame 4800
_SHORTEST_VAN_M = 2.5


def open_validation(source: str | Path, kit: Path, columns: int | None) -> LabelledSet:
    """The latest labelled frames that the rules allow, in the order of their names."""
    frames = LabelledSet(source, kit, "label_statistics", columns, MOST_FRAMES, select=_latest_permitted)
    if len(frames) < FEWEST_FRAMES:
        raise InputError(
            f"validation= needs at least {FEWEST_FRAMES} permitted frames with labels, to fit on some and measure on "
            f"others. {source} has {len(frames)}."
        )
    return frames


def _latest_permitted(files: list[LabelledFile], guard: Guard) -> list[LabelledFile]:
    """Of the test frames' own recording, if it is there. If none is permitted, the guard is left to say so."""
    permitted = [file for file in files if guard.permits_name(file.frame)] or files
    own = [file for file in permitted if lumpi.measurement_of(file.frame.path) == LUMPI_MEASUREMENT] or permitted
    return own[-max(round(_LATEST_SHARE * len(own)), FEWEST_FRAMES) :]


def person_sized_vans(labels: Boxes) -> np.ndarray:
    """(N,) a fault of some of LUMPI's recordings, which would teach that people are vans."""
    return np.isin(labels.kinds, ("van", "small_van")) & (labels.values[:, 3] < _SHORTEST_VAN_M)


def as_scored(file: LabelledFile, track: Track) -> LabelledFile:
    """Person-sized vans and labels out of range lose their class, so they count neither for a box nor against it."""
    boxes = file.boxes
    is_ignored = person_sized_vans(boxes) | ~within(boxes.values[:, :3], track.point_cloud_range)
    names = np.where(is_ignored, "Unknown", boxes.names)
    return replace(file, boxes=replace(boxes, names=names, kinds=np.where(is_ignored, UNKNOWN, boxes.kinds)))
