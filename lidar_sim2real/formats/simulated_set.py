"""Saved simulated sets: our own layout, OpenPCDet's custom one, and the Apollo contest's."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.apollo import types_of
from lidar_sim2real.formats.clouds import cloud_bytes, read_cloud
from lidar_sim2real.formats.raw import SIMULATED_SET_MANIFEST
from lidar_sim2real.formats.text import read_json, read_rows
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame

FORMAT_VERSION = 1
MANIFEST = SIMULATED_SET_MANIFEST
Layout = Literal["plain", "openpcdet", "apollo"]
LAYOUT_FOLDERS = {
    "plain": ("frames", "labels", "poses", "motion"),
    "openpcdet": ("points", "labels", "ImageSets"),
    "apollo": ("pcd", "label", "pose"),
}
_APOLLO_FRAME_STEP = 5
_APOLLO_POINT = np.dtype([("xyz", "<f4", 3), ("intensity", "u1"), ("timestamp", "<f8")])
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Step:
    """What a frame of a sequence has besides points and boxes."""

    sequence: int
    index: int
    time_s: float
    pose: np.ndarray
    motion: np.ndarray


def _numbers(values: np.ndarray, digits: int = 4) -> str:
    return " ".join(f"{value:.{digits}f}" for value in values)


def _lines(rows: Iterator[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()


def _pose_line(number: int, step: Step) -> bytes:
    values = np.concatenate([[step.time_s], step.pose[:3, 3], Rotation.from_matrix(step.pose[:3, :3]).as_quat()])
    return f"{number} {_numbers(values, 8)}\n".encode()


def _plain(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    boxes, name = frame.boxes, f"{number:06d}"
    rows = zip(boxes.values, boxes.names, boxes.ids, boxes.velocities, strict=True)
    labels = _lines(f"{_numbers(box)} {kind} {track} {_numbers(velocity)}" for box, kind, track, velocity in rows)
    files = {f"frames/{name}.bin": cloud_bytes(frame.points), f"labels/{name}.txt": labels}
    if step:
        files[f"poses/{name}_pose.txt"] = _pose_line(number, step)
        files[f"motion/{name}.f32"] = cloud_bytes(step.motion)
    return files


def _openpcdet(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    points = io.BytesIO()
    np.save(points, frame.points)
    labels = _lines(f"{_numbers(box)} {kind}" for box, kind in zip(frame.boxes.values, frame.boxes.names, strict=True))
    return {f"points/{number:06d}.npy": points.getvalue(), f"labels/{number:06d}.txt": labels}


def _apollo(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    sequence, number = (step.sequence + 1, step.index * _APOLLO_FRAME_STEP) if step else (1, number)
    points, boxes = np.zeros(len(frame.points), _APOLLO_POINT), frame.boxes
    points["xyz"], points["intensity"] = frame.points[:, :3], np.round(frame.points[:, 3] * 255)
    points["timestamp"] = step.time_s if step else 0
    header = (
        "VERSION 0.7\nFIELDS x y z intensity timestamp\nSIZE 4 4 4 1 8\nTYPE F F F U F\nCOUNT 1 1 1 1 1\n"
        f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA binary\n"
    )
    rows = zip(boxes.ids, types_of(boxes.names), boxes.values, strict=True)
    labels = _lines(f"{track} " * bool(step) + f"{kind} {_numbers(box)}" for track, kind, box in rows)
    folder = f"result_{sequence}_1_frame"
    files = {
        f"pcd/{folder}/{number}.pcd": header.encode() + points.tobytes(),
        f"label/{sequence}_1/{number}.txt": labels,
    }
    return files | {f"pose/{folder}/{number}_pose.txt": _pose_line(number, step)} if step else files


def frame_files(layout: Layout, number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    """One frame's files, by their paths in the set."""
    return {"plain": _plain, "openpcdet": _openpcdet, "apollo": _apollo}[layout](number, frame, step)


def index_files(layout: Layout, count: int, frames_per_scene: int) -> dict[str, bytes]:
    """OpenPCDet's split. It falls between two scenes where it can, so that validation meets new places."""
    if layout != "openpcdet":
        return {}
    split = count - int(count * _VALIDATION_SHARE)
    split = split - split % frames_per_scene or split
    parts = {"train": range(split), "val": range(split, count)}
    return {f"ImageSets/{part}.txt": _lines(f"{number:06d}" for number in numbers) for part, numbers in parts.items()}


class SimulatedSet:
    """A finished set in the plain layout. `manifest` says how it was made."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a finished simulated set: it has no {MANIFEST}.")
        self.manifest = read_json(self.folder / MANIFEST)
        version, layout = (self.manifest.get(key) for key in ("format_version", "layout"))
        if version != FORMAT_VERSION:
            raise InputError(f"{folder} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
        if layout != "plain":
            raise InputError(f"{folder} is in the {layout} layout, which is for that tool's own reader.")

    def __len__(self) -> int:
        return int(self.manifest["count"])

    def __getitem__(self, index: int) -> LabelledFrame:
        name = f"{range(len(self))[index]:06d}"
        rows = read_rows(self.folder / "labels" / f"{name}.txt", [12])
        boxes = Boxes.of(
            [row.numbers(0, 7) for row in rows],
            [row.fields[7] for row in rows],
            ids=[row.integer(8) for row in rows],
            velocities=[row.numbers(9) for row in rows],
        )
        return LabelledFrame(read_cloud(self.folder / "frames" / f"{name}.bin", 3), boxes)
