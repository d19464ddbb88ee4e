"""What `simulate` writes, in any of its layouts."""

from collections.abc import Sequence
from pathlib import Path

from lidar_sim2real.formats.archive import exists, find_file
from lidar_sim2real.formats.labelled_sets.apollo import Apollo
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.formats.simulated_set import MANIFEST, class_kinds, read_labels, read_manifest
from lidar_sim2real.geometry.boxes import Boxes


class Simulated(Layout):
    name = "simulated"
    priority = 1

    def __init__(self, folder: str | Path, columns: int | None = None) -> None:
        super().__init__(folder, columns)
        manifest_file = find_file(self.files, MANIFEST) or self.folder.with_name(MANIFEST)
        self.manifest = read_manifest(manifest_file.parent)
        self._kinds = class_kinds(self.manifest)
        self.convention = self.manifest.get("provenance", {}).get("generator", {}).get("labels")
        # Apollo's files hold type numbers, so the convention's own classes are gone.
        self._apollo = Apollo(folder, columns) if self.manifest["layout"] == "apollo" else None
        self.classes = None if self._apollo else self._kinds

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        label_folders = {path.parent for path in files if path.parent.name == "labels"}
        return any(path.name == MANIFEST for path in files) or any(
            exists(folder.with_name(MANIFEST)) for folder in label_folders
        )

    def labels(self, cloud: Path) -> Boxes | None:
        if self._apollo:
            return self._apollo.labels(cloud)
        text = self.text_for(cloud, "labels")
        return read_labels(text, self._kinds) if text else None
