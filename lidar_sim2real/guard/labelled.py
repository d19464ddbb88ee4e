"""Users' labelled frames, through the guard."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.labelled_sets import LabelledFile, Layout, open_layout
from lidar_sim2real.formats.labelled_sets.model_labelled import ModelLabelled
from lidar_sim2real.formats.labelled_sets.simulated import Simulated
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.geometry.containment import count_inside
from lidar_sim2real.geometry.points import without_null_returns
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import UT_LUMPI, Dataset, Provenance, RealFrame, Use
from lidar_sim2real.reuse import reuse_key

_DATASET_OF_LAYOUT: dict[str, Dataset] = {
    "lumpi": "lumpi",
    "ut_lumpi": "ut_lumpi",
    "kitti": "kitti",
    "apollo": "apollo",
}
# Labels in the wrong axes show in how few of them hold any point.
_LEAST_SHARE_WITH_POINTS = 0.1
_LABELS_TO_CHECK = 200
_LEAST_LABELS_TO_JUDGE = 10


class LabelledSet:
    """The allowed frames of a labelled folder or zip, or of a `Layout`. Points are read on demand.

    `count` takes at most that many of the frames that `split` lists and `select` picks, evenly spread. For training, a
    KITTI scan is cut to where its labels are complete, or the objects behind the camera would be taught as background.
    """

    def __init__(
        self,
        folder: str | Path | Layout,
        kit: str | Path | None = None,
        use: Use = "training",
        columns: int | None = None,
        count: int | None = None,
        select: Callable[[list[LabelledFile], Guard], list[LabelledFile]] | None = None,
        split: str | Path | None = None,
    ) -> None:
        self.source = folder if isinstance(folder, Layout) else open_layout(folder, columns)
        self.layout = self.source.name
        self._use = use
        if isinstance(self.source, ModelLabelled):
            guard = Guard(kit, "lumpi" if self.source.manifest.from_lumpi else None, self.source.sources)
        else:
            guard = Guard(kit, _DATASET_OF_LAYOUT.get(self.layout))
        files = self.source.labelled_files()
        files = self.source.in_split(files, split) if split else files
        files = select(files, guard) if select else files
        if count and count < len(files):
            files = [files[row * len(files) // count] for row in range(count)]

        file_at = {file.frame.path: file for file in files}
        self.files: list[LabelledFile] = []
        self.records: list[RealFrame] = []
        holds_points: list[bool] = []
        for frame in guard.admit(progress.track([file.frame for file in files], "Checking frames"), use):
            self.files.append(file_at[frame.path])
            self.records.append(frame.record)
            if len(holds_points) < _LABELS_TO_CHECK:
                holds_points += _holds_points(self.files[-1], frame.points).tolist()
        self._check_placement(holds_points)
        self.notes = guard.notes
        if isinstance(self.source, ModelLabelled) and use != "training":
            self.notes.append(
                "These frames are model-labelled. Unless someone has corrected them, they show agreement with "
                f"{_teacher(self.source)}, not accuracy."
            )
        self.provenance = self._provenance()

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> LabelledFrame:
        """Points and boxes in the file's own axes."""
        file = self.files[index]
        points = without_null_returns(file.frame.read())
        if file.view and self._use == "training":
            points = points[file.view.contains(points)]
        return LabelledFrame(points, file.boxes)

    def reuse_key(self) -> str:
        """Changes with any point or label."""
        labels = [(file.boxes.values, file.boxes.names, file.boxes.kinds) for file in self.files]
        return reuse_key([record.sha256 for record in self.records], labels)

    def _check_placement(self, holds_points: list[bool]) -> None:
        """Labels that went through a calibration are easily misplaced, so there even a few are judged."""
        least = 1 if self.files[0].view else _LEAST_LABELS_TO_JUDGE
        if len(holds_points) >= least and np.mean(holds_points) < _LEAST_SHARE_WITH_POINTS:
            axes = "the camera's axes" if self.files[0].view else "the axes of their clouds"
            raise InputError(
                f"The labels of {self.source.folder} hold no points ({sum(holds_points)} of {len(holds_points)} do), "
                f"so their axes or calibration are wrong. In the {self.layout} layout they are in metres, in {axes}."
            )

    def _provenance(self) -> Provenance:
        if isinstance(self.source, Simulated):
            return Provenance().including(self._stored_provenance(self.source.manifest["provenance"]))
        parents = []
        title = UT_LUMPI if self.layout == "ut_lumpi" else f"real labels in the {self.layout} layout"
        if isinstance(self.source, ModelLabelled):
            parents = [self._stored_provenance(self.source.manifest.provenance)]
            title = f"a recording that {_teacher(self.source)} labelled, which is self-training"
        trained_on = [f"{title} ({len(self)} frames)"] if self._use == "training" else []
        return Provenance(real_frames=self.records, other_training_data=trained_on).including(*parents)

    def _stored_provenance(self, stored: object) -> Provenance:
        try:
            return Provenance.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"The provenance of the {self.layout} set {self.source.folder} is damaged.") from error


def _teacher(source: ModelLabelled) -> str:
    return f"the model {' + '.join(source.manifest.checkpoints)}"


def _holds_points(file: LabelledFile, points: np.ndarray) -> np.ndarray:
    """(M,) per label. One drawn in an image must also face the camera: elsewhere it may only meet the ground."""
    holds = count_inside(points, file.boxes) > 0
    return holds & file.view.faces(file.boxes.values) if file.view else holds
