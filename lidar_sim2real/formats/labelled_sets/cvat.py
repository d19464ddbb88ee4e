"""What CVAT exports as "Kitti Raw Format 1.0", with its clouds."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import cvat
from lidar_sim2real.formats.archive import exists
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.geometry.boxes import Boxes


class Cvat(Layout):
    name = "cvat"
    priority = 1  # KITTI's own tracklets have the same file name

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        """KITTI's drives have no list of frames, and their scans are `.bin` files."""
        tasks = [path.parent for path in files if path.name == cvat.TRACKLETS]
        clouds = (path for path in files if path.suffix.lower() == ".pcd")
        return any(exists(task / cvat.FRAME_LIST) for task in tasks) or any(
            cloud.is_relative_to(task / cvat.CLOUDS) for cloud in clouds for task in tasks
        )

    def labels(self, cloud: Path) -> Boxes | None:
        return self._labels.get(cloud)

    @cached_property
    def _labels(self) -> dict[Path, Boxes]:
        labels: dict[Path, Boxes] = {}
        for tracklets in (path for path in self.files if path.name == cvat.TRACKLETS):
            frames = cvat.read_tracklets(tracklets)
            _check_sizes(Boxes.join(list(frames.values())), tracklets)
            labels |= {cloud: frames.get(number, Boxes.of()) for cloud, number in self._numbers(tracklets).items()}
        return labels

    def _numbers(self, tracklets: Path) -> dict[Path, int]:
        """Of the task's clouds. Without a list, a frame's name is its number."""
        folder = tracklets.parent / cvat.CLOUDS
        clouds = [cloud.path for cloud in self.clouds() if cloud.path.is_relative_to(folder)]
        names = {cloud: cloud.relative_to(folder).with_suffix("").as_posix() for cloud in clouds}
        if exists(frame_list := tracklets.with_name(cvat.FRAME_LIST)):
            numbers = cvat.read_frame_list(frame_list)
        else:
            numbers = {name: int(name) for name in names.values() if name.isdecimal()}
        return {cloud: numbers[name] for cloud, name in names.items() if name in numbers}


def _check_sizes(boxes: Boxes, path: Path) -> None:
    sizes = boxes.values[boxes.categories == "vehicle", 3:6]
    if len(sizes) and np.mean(sizes[:, 2] > sizes[:, :2].max(axis=1)) > 0.5:
        raise InputError(
            f"Read as CVAT's export, in which <l> is the size along z, the vehicles of {path} stand on end. "
            "If these are KITTI's own tracklets, give the drive with its .bin scans and its calibration."
        )
