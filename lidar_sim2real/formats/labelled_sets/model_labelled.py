"""What `label` writes, in any of its formats, and perhaps corrected since."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.archive import exists
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.formats.labelled_sets.cvat import Cvat
from lidar_sim2real.formats.labelled_sets.kitti import Kitti
from lidar_sim2real.formats.labelled_sets.openpcdet import OpenPcdet
from lidar_sim2real.formats.labelled_sets.sustech import Sustech
from lidar_sim2real.formats.model_labelled import MANIFEST, Format, read_manifest
from lidar_sim2real.formats.sequences import sequence_of
from lidar_sim2real.geometry.boxes import Boxes

_DEEPEST_FOLDER = 3  # of a set's files, as in data/SCENE/label
_LAYOUTS: dict[Format, type[Layout]] = {
    "plain": OpenPcdet,
    "openpcdet": OpenPcdet,
    "kitti": Kitti,
    "sustech": Sustech,
    "cvat": Cvat,
}


class ModelLabelled(Layout):
    """The labels lie all round the sensor, so even KITTI's have no camera's view."""

    name = "model-labelled"
    priority = 2

    def __init__(self, folder: str | Path, columns: int | None = None) -> None:
        super().__init__(folder, columns)
        path = _find_manifest(self.files) or self.folder / MANIFEST
        self.manifest = read_manifest(path)
        self.convention = self.manifest.convention
        self.sources = {path.parent / cloud: source for cloud, source in self.manifest.sources.items()}
        self._tracks = path.parent / apollo.TRACKS
        layout = _LAYOUTS.get(self.manifest.format)
        self._layout = layout(folder, columns) if layout else None

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        return _find_manifest(files) is not None

    def labels(self, cloud: Path) -> Boxes | None:
        if self._layout is None:
            text = self._tracks / sequence_of(cloud) / f"{FrameFile(cloud).name}.txt"
            return apollo.read_corrected_tracks(text) if exists(text) else None
        if (boxes := self._layout.labels(cloud)) is None or self.manifest.format in ("kitti", "sustech"):
            return boxes  # these two have classes of their own
        pairs = zip(boxes.names.tolist(), boxes.kinds.tolist(), strict=True)
        return replace(boxes, kinds=np.array([self.manifest.class_kinds.get(*pair) for pair in pairs], np.str_))


def _find_manifest(files: Sequence[Path]) -> Path | None:
    """Among the files, or above them if they include its clouds."""
    among = [path for path in files if path.name.lower() == MANIFEST]
    if len(among) > 1:  # at any depth: the guard knows a set's frames only through its own manifest
        raise InputError(f"{among[0].parent} and {among[1].parent} are both model-labelled sets. Give just one.")
    if among:
        return among[0]
    folders = {folder for parent in {path.parent for path in files} for folder in parent.parents[:_DEEPEST_FOLDER]}
    for path in filter(exists, sorted((folder / MANIFEST for folder in folders), reverse=True)):
        if not {path.parent / cloud for cloud in read_manifest(path).sources}.isdisjoint(files):
            return path
    return None
