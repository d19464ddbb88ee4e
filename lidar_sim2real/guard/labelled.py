"""Users' labelled frames, through the guard."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.formats.apollo import has_scored_type, types_of
from lidar_sim2real.formats.labelled_sets import Layout, find_labelled
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Dataset, Provenance, Use

# UT-LUMPI is synthetic, so its frame numbers say nothing about LUMPI's window. Its content is still checked.
_NUMBERED_LIKE: dict[Layout, Dataset] = {"lumpi": "lumpi", "ut_lumpi": "apollo", "kitti": "kitti", "apollo": "apollo"}
_TITLES = {
    "lumpi": "real LUMPI labels",
    "ut_lumpi": "UT-LUMPI",
    "kitti": "real KITTI labels",
    "apollo": "real labels in the Apollo contest's layout",
}


class LabelledSet:
    """The allowed frames of a LUMPI, UT-LUMPI, KITTI or Apollo folder or zip. Points are read on demand.

    `count` takes at most that many frames, evenly spread. For training, a KITTI scan is cut to where its labels are
    complete, or the objects behind the camera would be taught as background.
    """

    def __init__(
        self,
        folder: str | Path,
        kit: str | Path | None = None,
        use: Use = "training",
        columns: int | None = None,
        count: int | None = None,
    ) -> None:
        self.layout, files = find_labelled(folder)
        self._guard, self._use = Guard(kit, _NUMBERED_LIKE[self.layout]), use
        self._columns = columns
        if count and count < len(files):
            files = [files[row * len(files) // count] for row in range(count)]
        clouds = progress.track([file.cloud for file in files], "Checking frames")
        records = {frame.path: frame.record for frame in self._guard.admit(clouds, self._columns, use)}
        self.files = [file for file in files if file.cloud in records]
        self.notes = self._guard.notes
        self.provenance = Provenance(
            real_frames=[] if self.layout == "ut_lumpi" else list(records.values()),
            other_training_data=[f"{_TITLES[self.layout]} ({len(self.files)} frames)"] if use == "training" else [],
        )

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> LabelledFrame:
        file = self.files[index]
        points = self._guard.read(file.cloud, self._columns, self._use).points
        if file.view and self._use == "training":
            points = points[file.view.contains(points)]
        return LabelledFrame(points, file.boxes)


def renamed(boxes: Boxes, classes: Sequence[str], otherwise: str = "Other") -> Boxes:
    """Each box named as one of `classes`: its namesake or else the first of its kind, so a Van may become a Car."""
    known = {name.lower(): name for name in classes}
    of_type = dict(zip(types_of(np.array(classes[::-1])).tolist(), classes[::-1], strict=True))
    rows = zip(boxes.names.tolist(), types_of(boxes.names).tolist(), has_scored_type(boxes), strict=True)
    names = [known.get(name.lower()) or (scored and of_type.get(kind)) or otherwise for name, kind, scored in rows]
    return replace(boxes, names=np.array(names, np.str_))
