"""Where each format keeps a frame's cloud and its labels."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from lidar_sim2real.formats import apollo, cvat, kitti_writing, simulated_set, sustech
from lidar_sim2real.formats.clouds import FrameFile, cloud_bytes
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.kitti import USUAL_IMAGE_SIZE
from lidar_sim2real.formats.model_labelled import Format
from lidar_sim2real.formats.pcd_writing import pcd_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.labelling.recording import level_cloud
from lidar_sim2real.report.pictures import encode_png

_VALIDATION_SHARE = 0.1
Files = Iterator[tuple[str, bytes]]  # by their paths in the set


@dataclass(frozen=True, eq=False)
class Frame:
    sequence: str
    source_id: FrameId
    name: str  # a number of fixed width that no other frame of the set has, as tools need it
    source: FrameFile
    levelling: Levelling
    level_boxes: Boxes

    @property
    def own_boxes(self) -> Boxes:
        return self.levelling.to_frame(self.level_boxes)


class Writer(ABC):
    """Other tools stand boxes upright along z, so their clouds are written in level axes, with four columns."""

    folders: ClassVar[tuple[str, ...]]  # and files, at the top of the set
    is_level: ClassVar[bool] = True
    convention: ClassVar[str | None] = None  # that the format brings

    @abstractmethod
    def cloud_path(self, frame: Frame) -> str: ...

    @abstractmethod
    def label_files(self, frames: Sequence[Frame]) -> Files: ...

    def file_name(self, frame: Frame) -> str:
        """What its cloud and its labels are called, without their endings."""
        return Path(self.cloud_path(frame)).stem

    def cloud_content(self, frame: Frame) -> bytes:
        return pcd_bytes(_level_xyzi(frame) if self.is_level else frame.source.read())


class Plain(Writer):
    folders = ("frames", "labels")
    is_level = False

    def cloud_path(self, frame: Frame) -> str:
        return f"frames/{frame.name}.pcd"

    def label_files(self, frames: Sequence[Frame]) -> Files:
        for frame in frames:
            yield f"labels/{frame.name}.txt", simulated_set.plain_labels(_in_one_word(frame.own_boxes))


class OpenPcdet(Writer):
    folders = ("points", "labels", "ImageSets")

    def cloud_path(self, frame: Frame) -> str:
        return f"points/{frame.name}.npy"

    def cloud_content(self, frame: Frame) -> bytes:
        content = io.BytesIO()
        np.save(content, _level_xyzi(frame))
        return content.getvalue()

    def label_files(self, frames: Sequence[Frame]) -> Files:
        for frame in frames:
            yield f"labels/{frame.name}.txt", simulated_set.openpcdet_labels(_in_one_word(frame.level_boxes))
        yield from _splits(frames)


class Kitti(Writer):
    folders = ("training", "ImageSets")
    convention = "kitti"

    def cloud_path(self, frame: Frame) -> str:
        return f"training/velodyne/{frame.name}.bin"

    def cloud_content(self, frame: Frame) -> bytes:
        return cloud_bytes(_level_xyzi(frame), 4)

    def label_files(self, frames: Sequence[Frame]) -> Files:
        calibration = kitti_writing.calibration_bytes()
        blank = encode_png(np.zeros((*USUAL_IMAGE_SIZE[::-1], 3), np.uint8))  # tools take the camera's view from it
        for frame in frames:
            yield f"training/label_2/{frame.name}.txt", kitti_writing.label_bytes(frame.level_boxes)
            yield f"training/calib/{frame.name}.txt", calibration
            yield f"training/image_2/{frame.name}.png", blank
        yield from _splits(frames)
        yield "ImageSets/test.txt", b""


class Apollo(Writer):
    folders = ("pcd", apollo.TRACKS)
    is_level = False
    convention = "apollo"

    def cloud_path(self, frame: Frame) -> str:
        return f"pcd/result_{frame.sequence}_frame/{frame.source_id}.pcd"

    def label_files(self, frames: Sequence[Frame]) -> Files:
        for frame in frames:
            files = apollo.result_files({frame.sequence: {frame.source_id: frame.own_boxes}}, with_ids=True)
            yield from ((f"{apollo.TRACKS}/{path}", content) for path, content in files.items())


class Sustech(Writer):
    folders = ("data",)

    def cloud_path(self, frame: Frame) -> str:
        return f"data/{frame.sequence}/{sustech.CLOUDS}/{frame.name}.pcd"

    def label_files(self, frames: Sequence[Frame]) -> Files:
        for frame in frames:
            yield f"data/{frame.sequence}/{sustech.LABELS}/{frame.name}.json", sustech.label_bytes(frame.level_boxes)


class Cvat(Writer):
    folders = (Path(cvat.CLOUDS).parts[0], cvat.FRAME_LIST, cvat.TRACKLETS)

    def cloud_path(self, frame: Frame) -> str:
        return f"{cvat.CLOUDS}/{frame.name}.pcd"

    def label_files(self, frames: Sequence[Frame]) -> Files:
        yield cvat.FRAME_LIST, "".join(f"{number} {frame.name}\n" for number, frame in enumerate(frames)).encode()
        yield cvat.TRACKLETS, "".join(cvat.tracklet_lines([frame.level_boxes for frame in frames])).encode()


WRITERS: dict[Format, Writer] = {
    "plain": Plain(),
    "openpcdet": OpenPcdet(),
    "kitti": Kitti(),
    "apollo": Apollo(),
    "sustech": Sustech(),
    "cvat": Cvat(),
}


def _level_xyzi(frame: Frame) -> np.ndarray:
    points = level_cloud(frame.source, frame.levelling)
    return np.pad(points, ((0, 0), (0, 4 - points.shape[1])))


def _in_one_word(boxes: Boxes) -> Boxes:
    return replace(boxes, names=np.array([one_word(name) for name in boxes.names.tolist()], np.str_))


def one_word(name: str) -> str:
    """A class's name, as a value in a line of text."""
    return re.sub(r"[\s#]", "_", name)


def _splits(frames: Sequence[Frame]) -> Files:
    """Validation gets the end, as neighbouring frames are alike. OpenPCDet can't read a frame without labels."""
    names = [frame.name for frame in frames if len(frame.level_boxes)]
    split = len(names) - int(np.ceil((len(names) - 1) * _VALIDATION_SHARE))
    for part, chosen in (("train", names[:split]), ("val", names[split:])):
        yield f"ImageSets/{part}.txt", "".join(f"{name}\n" for name in chosen).encode()
