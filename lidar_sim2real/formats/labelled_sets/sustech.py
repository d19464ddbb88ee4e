"""SUSTechPOINTS' scenes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lidar_sim2real.formats import sustech
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.geometry.boxes import Boxes

_CLOUD_FOLDERS = (sustech.CLOUDS, "pcd")  # the second is that of its first versions


class Sustech(Layout):
    name = "sustech"

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        scenes = {path.parent.parent for path in files if path.parent.name in _CLOUD_FOLDERS}
        return any(path.parent.parent in scenes and _is_label_file(path) for path in files)

    def labels(self, cloud: Path) -> Boxes | None:
        file = self._label_files.get((cloud.parent.parent, FrameFile(cloud).name))
        return sustech.read_labels(file) if file and cloud.parent.name in _CLOUD_FOLDERS else None

    @cached_property
    def _label_files(self) -> dict[tuple[Path, str], Path]:
        return {(path.parent.parent, path.stem): path for path in self.files if _is_label_file(path)}


def _is_label_file(path: Path) -> bool:
    return path.parent.name == sustech.LABELS and path.suffix.lower() == ".json"
