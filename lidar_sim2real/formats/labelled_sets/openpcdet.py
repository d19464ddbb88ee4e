"""OpenPCDet's custom data set: `points/NAME.npy`, and `labels/NAME.txt` with lines of `box class`."""

from collections.abc import Sequence
from pathlib import Path

from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.formats.simulated_set import read_labels
from lidar_sim2real.formats.text import read_rows
from lidar_sim2real.geometry.boxes import Boxes

_LABELS = "labels"
_CLASS_COLUMN = 7


class OpenPcdet(Layout):
    """The clouds may be of any type, in any folder beside the labels. So this also reads the plain layout's lines."""

    name = "openpcdet"

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        """Apollo's lines have as many values, but no word among them."""
        texts = (path for path in files if path.parent.name == _LABELS and path.suffix.lower() == ".txt")
        rows = (row.fields for path in texts for row in read_rows(path))
        fields = next((fields for fields in rows if len(fields) > _CLASS_COLUMN), None)
        return fields is not None and len(fields) in (8, 12) and fields[_CLASS_COLUMN][0].isalpha()

    def labels(self, cloud: Path) -> Boxes | None:
        text = self.text_for(cloud, _LABELS)
        return read_labels(text, {}) if text else None
