"""Recognising a labelled data set by its layout, and pairing its clouds with their labels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, kitti_labels, lumpi
from lidar_sim2real.formats.archive import list_files, read_bytes
from lidar_sim2real.formats.clouds import SUFFIXES, frame_name
from lidar_sim2real.formats.kitti import USUAL_IMAGE_SIZE, Calibration, read_calibration
from lidar_sim2real.formats.kitti_labels import KittiLabels
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.projection import Camera

Layout = Literal["lumpi", "ut_lumpi", "kitti", "apollo"]


@dataclass(frozen=True, eq=False)
class CameraView:
    """Where KITTI's labels are complete."""

    camera: Camera
    dont_care: np.ndarray

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Within the image's width, ahead of the camera and outside the DontCare regions."""
        pixels, depths = self.camera.project(points)
        inside = (depths > 0) & (pixels[:, 0] >= 0) & (pixels[:, 0] < self.camera.width)
        for region in self.dont_care:
            inside &= ~((pixels >= region[:2]) & (pixels <= region[2:])).all(axis=1)
        return inside


@dataclass(frozen=True, eq=False)
class LabelledFile:
    cloud: Path
    boxes: Boxes
    view: CameraView | None = None


def find_labelled(source: str | Path) -> tuple[Layout, list[LabelledFile]]:
    """Clouds without labels, such as a test split's, are left out. No cloud is opened."""
    if Path(source).name.lower() == "label.csv":
        source = Path(source).parent
    files = [path.absolute() for path in list_files(source)]
    clouds = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not clouds:
        raise InputError(f"{source} holds no point clouds. Name the folder that has both the clouds and their labels.")
    layout: Layout
    if tables := [path for path in files if path.name.lower() == "label.csv"]:
        layout, found = "lumpi", list(_lumpi(clouds, tables))
    elif texts := [path for path in files if path.parent.name == "lbl"]:
        layout, found = "ut_lumpi", list(_ut_lumpi(clouds, set(texts)))
    elif any(path.parent.name in ("label_2", "label_02") or path.name == "tracklet_labels.xml" for path in files):
        layout, found = "kitti", list(_kitti(clouds, set(files)))
    elif any(path.suffix.lower() == ".txt" and not path.stem.endswith(("pose", "poses")) for path in files):
        layout, found = "apollo", list(_apollo(source))
    else:
        raise InputError(f"{source} holds no labels in the layout of LUMPI, UT-LUMPI, KITTI or the Apollo contest.")
    if not found:
        raise InputError(f"{source} has clouds, and labels in the {layout} layout, but none for the same frame.")
    return layout, found


def _lumpi(clouds: list[Path], tables: list[Path]) -> Iterator[LabelledFile]:
    """A measurement's labels may lie beside its frames, or in a tree of their own."""
    table_of: dict[int | Path, Path] = {}
    for table in tables:
        if (other := table_of.setdefault(_recording(table), table)) != table and read_bytes(other) != read_bytes(table):
            raise InputError(f"{other} and {table} label the same frames differently. Keep one of them.")
    recordings: dict[Path, dict[int, Path]] = {}
    for cloud in _numbered(clouds):
        keys = [_recording(cloud), *cloud.parents]
        found = next((table_of[key] for key in keys if key in table_of), None)
        if found and (twin := recordings.setdefault(found, {}).setdefault(int(frame_name(cloud)), cloud)) != cloud:
            raise InputError(f"{found} could belong to either {twin} or {cloud}. Keep one of them.")
    for table, frames in recordings.items():
        labels = lumpi.read_labels(table)
        span = range(min(labels, default=0), max(labels, default=-1) + 1)
        yield from (LabelledFile(cloud, labels.get(n) or Boxes.of()) for n, cloud in frames.items() if n in span)


def _recording(path: Path) -> int | Path:
    """The measurement's number or, where the path gives none, the file's folder."""
    names = (re.fullmatch(r"measure?ment[ _-]?([0-9]+)", folder, re.IGNORECASE) for folder in path.parts[-2:-4:-1])
    return next((int(name[1]) for name in names if name), path.parent)


def _ut_lumpi(clouds: list[Path], texts: set[Path]) -> Iterator[LabelledFile]:
    for cloud in clouds:
        if (text := cloud.parent.parent / "lbl" / f"{cloud.stem}.txt") in texts:
            yield LabelledFile(cloud, lumpi.read_synthetic_labels(text))


def _kitti(clouds: list[Path], files: set[Path]) -> Iterator[LabelledFile]:
    folders: dict[Path, list[Path]] = {}
    for cloud in _numbered(clouds):
        folders.setdefault(cloud.parent, []).append(cloud)
    for folder, scans in folders.items():
        above, labels = folder.parent.parent, None
        if folder.name == "velodyne":
            for scan in scans:
                if (text := folder.parent / "label_2" / f"{scan.stem}.txt") in files:
                    calibration = read_calibration(folder.parent / "calib" / text.name)
                    yield _in_view(scan, kitti_labels.read_object_labels(text, calibration), calibration)
        elif folder.parent.name == "velodyne" and (text := above / "label_02" / f"{folder.name}.txt") in files:
            calibration = read_calibration(above / "calib" / text.name)
            labels = kitti_labels.read_tracking_labels(text, calibration)
        elif folder.parent.name == "velodyne_points" and (text := above / "tracklet_labels.xml") in files:
            calibration, labels = read_calibration(above.parent), kitti_labels.read_tracklets(text)
        if labels is not None:
            yield from (_in_view(scan, labels.get(int(frame_name(scan)), KittiLabels()), calibration) for scan in scans)


def _in_view(scan: Path, labels: KittiLabels, calibration: Calibration) -> LabelledFile:
    camera = Camera(calibration.velo_to_image, *(calibration.image_size or USUAL_IMAGE_SIZE))
    return LabelledFile(scan, labels.boxes, CameraView(camera, labels.dont_care))


def _apollo(source: str | Path) -> Iterator[LabelledFile]:
    clouds = apollo.find_frames(source)
    labels: Mapping[str, Mapping[int, Boxes]] = apollo.named_like(apollo.read_labels(source, clouds), clouds)
    for sequence, frames in clouds.items():
        known = labels.get(sequence, {})
        yield from (LabelledFile(cloud, known[number]) for number, cloud in frames.items() if number in known)


def _numbered(clouds: list[Path]) -> list[Path]:
    return [cloud for cloud in clouds if frame_name(cloud).isdecimal()]
