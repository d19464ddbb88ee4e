"""UT-LUMPI, the UrbanTwin organisers' synthetic set: `pcd/NNNNNN.npy` and `lbl/NNNNNN.txt`."""

from collections.abc import Sequence
from pathlib import Path

from lidar_sim2real.formats import lumpi
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.geometry.boxes import Boxes


class UtLumpi(Layout):
    name = "ut_lumpi"
    convention = "physical"  # a simulator's true boxes
    vehicle_scale = 0.78
    classes = lumpi.SCORED_CLASSES
    half_width_m = lumpi.HALF_WIDTH_M
    recall_points = 40

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        return any(path.parent.name == "lbl" for path in files)

    def labels(self, cloud: Path) -> Boxes | None:
        text = self.text_for(cloud, "lbl")
        return lumpi.read_synthetic_labels(text) if text else None
