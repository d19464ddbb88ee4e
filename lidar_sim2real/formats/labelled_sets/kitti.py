"""KITTI's object, tracking and raw layouts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import kitti_labels
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.kitti import USUAL_IMAGE_SIZE, KittiCalibration, read_calibration
from lidar_sim2real.formats.kitti_labels import KittiLabels
from lidar_sim2real.formats.labelled_sets.base import CameraView, Layout
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.projection import Camera

_LABEL_FOLDERS = ("label_2", "label_02")
_TRACKLETS = "tracklet_labels.xml"


class Kitti(Layout):
    name = "kitti"
    convention = "kitti"

    def __init__(self, folder: str | Path, columns: int | None = None) -> None:
        super().__init__(folder, columns)
        if self.folder.name in _LABEL_FOLDERS:  # labels need the calibration beside them
            self.folder = self.folder.parent
        self._read: dict[Path, tuple[dict[int, KittiLabels], Camera]] = {}

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        return any(path.parent.name in _LABEL_FOLDERS or path.name == _TRACKLETS for path in files)

    def labels(self, cloud: Path) -> Boxes | None:
        found = self._labels_and_camera(cloud)
        return found[0].boxes if found else None

    def view(self, cloud: Path) -> CameraView | None:
        found = self._labels_and_camera(cloud)
        return CameraView(found[1], found[0].dont_care, found[0].visibility) if found else None

    def _labels_and_camera(self, cloud: Path) -> tuple[KittiLabels, Camera] | None:
        name = FrameFile(cloud).name
        file = self._label_file(cloud) if name.isdecimal() else None
        if file is None:
            return None
        if file not in self._read:
            self._read[file] = _read(file)
        labels, camera = self._read[file]
        return labels.get(int(name), KittiLabels()), camera

    def _label_file(self, cloud: Path) -> Path | None:
        folder = cloud.parent
        candidates = {
            "velodyne": folder.parent.parent / "label_02" / f"{folder.name}.txt",
            "velodyne_points": folder.parent.parent / _TRACKLETS,
        }
        if (file := candidates.get(folder.parent.name)) in self._file_set:
            return file
        if folder.name == "velodyne" or not cloud.is_relative_to(self.folder):
            return self.text_for(cloud, "label_2")
        return None

    @cached_property
    def _file_set(self) -> set[Path]:
        return set(self.files)


def _read(file: Path) -> tuple[dict[int, KittiLabels], Camera]:
    """A label file's boxes by frame number, and the camera in whose view they were drawn."""
    if file.name == _TRACKLETS:
        calibration = _checked_calibration(file.parent.parent)
        labels = kitti_labels.read_tracklets(file)
    else:
        calibration = _checked_calibration(file.parent.parent / "calib" / file.name)
        if file.parent.name == "label_02":
            labels = kitti_labels.read_tracking_labels(file, calibration)
        else:
            labels = {int(file.stem): kitti_labels.read_object_labels(file, calibration)}
    return labels, Camera(calibration.velo_to_image, *(calibration.image_size or USUAL_IMAGE_SIZE))


def _checked_calibration(path: Path) -> KittiCalibration:
    calibration = read_calibration(path)
    if not calibration.is_upright_camera:
        raise InputError(
            f"The calibration {path} doesn't turn the LiDAR's axes (z up) into a camera's (y down, z ahead), in which "
            "KITTI's labels are given. If it is a placeholder, such as the identity, the labels can't be placed."
        )
    return calibration
