"""Saved simulated sets: our own layout, OpenPCDet's custom one, and the Apollo contest's."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.apollo import type_numbers
from lidar_sim2real.formats.archive import exists
from lidar_sim2real.formats.clouds import cloud_bytes, read_cloud
from lidar_sim2real.formats.raw import SIMULATED_SET_MANIFEST
from lidar_sim2real.formats.text import read_json, read_rows
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame
from lidar_sim2real.geometry.poses import quaternion_of
from lidar_sim2real.kinds import kind_of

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
    pose: np.ndarray  # 4×4, rig to world
    motion: np.ndarray  # (N, 3) of each point


def _numbers(values: np.ndarray, digits: int = 4) -> str:
    return " ".join(f"{value:.{digits}f}" for value in values)


def _lines(rows: Iterator[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()


def _pose_line(number: int, step: Step) -> bytes:
    values = np.concatenate([[step.time_s], step.pose[:3, 3], quaternion_of(step.pose)])
    return f"{number} {_numbers(values, 8)}\n".encode()


def plain_labels(boxes: Boxes) -> bytes:
    """Lines of `box class id velocity`."""
    rows = zip(boxes.values, boxes.names, boxes.ids, boxes.velocities, strict=True)
    return _lines(f"{_numbers(box)} {kind} {track} {_numbers(velocity)}" for box, kind, track, velocity in rows)


def openpcdet_labels(boxes: Boxes) -> bytes:
    """Lines of `box class`."""
    return _lines(f"{_numbers(box)} {kind}" for box, kind in zip(boxes.values, boxes.names, strict=True))


def _plain(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    name = f"{number:06d}"
    files = {f"frames/{name}.bin": cloud_bytes(frame.points), f"labels/{name}.txt": plain_labels(frame.boxes)}
    if step:
        files[f"poses/{name}_pose.txt"] = _pose_line(number, step)
        files[f"motion/{name}.f32"] = cloud_bytes(step.motion)
    return files


def _openpcdet(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    points = io.BytesIO()
    np.save(points, frame.points)
    return {f"points/{number:06d}.npy": points.getvalue(), f"labels/{number:06d}.txt": openpcdet_labels(frame.boxes)}


def _apollo(number: int, frame: LabelledFrame, step: Step | None) -> dict[str, bytes]:
    sequence = step.sequence + 1 if step else 1
    number = step.index * _APOLLO_FRAME_STEP if step else number
    boxes = frame.boxes
    points = np.zeros(len(frame.points), _APOLLO_POINT)
    points["xyz"] = frame.points[:, :3]
    points["intensity"] = np.round(frame.points[:, 3] * 255)
    points["timestamp"] = step.time_s if step else 0
    header = (
        "VERSION 0.7\nFIELDS x y z intensity timestamp\nSIZE 4 4 4 1 8\nTYPE F F F U F\nCOUNT 1 1 1 1 1\n"
        f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA binary\n"
    )
    rows = zip(boxes.ids, type_numbers(boxes), boxes.values, strict=True)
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


def read_manifest(folder: Path) -> dict[str, Any]:
    if not exists(folder / MANIFEST):
        raise InputError(f"{folder} is not a finished simulated set: it has no {MANIFEST}.")
    manifest = read_json(folder / MANIFEST)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
    if manifest.get("layout") not in LAYOUT_FOLDERS or not isinstance(manifest.get("provenance"), dict):
        raise InputError(f"{folder / MANIFEST} is damaged: it must give the set's layout and provenance.")
    return manifest


def class_kinds(manifest: Mapping[str, Any]) -> dict[str, str]:
    """The classes of the set's convention, each with its kind. Not every manifest lists them by themselves."""
    rules = manifest["provenance"].get("generator", {}).get("labels", {}).get("kinds", {})
    from_rules = {name: kind_of(name) or kind for kind, rule in rules.items() for name in rule["classes"]}
    return dict(manifest.get("class_kinds", from_rules))


def read_labels(path: Path, kinds: Mapping[str, str]) -> Boxes:
    """Lines of `box class`, which in the plain layout go on with the track id and the velocity."""
    rows = read_rows(path, [8, 12])
    names = [row.fields[7] for row in rows]
    return Boxes.of(
        [row.numbers(0, 7) for row in rows],
        names,
        ids=[row.integer(8) if row.fields[8:] else -1 for row in rows],
        velocities=[row.numbers(9) or [0, 0, 0] for row in rows],
        kinds=[kinds.get(name, kind_of(name)) for name in names],
    )


class SimulatedSet:
    """A finished set in the plain layout. `manifest` says how it was made."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        if (layout := self.manifest["layout"]) != "plain":
            raise InputError(f"{folder} is in the {layout} layout. Read it with LabelledSet.")
        self._kinds = class_kinds(self.manifest)

    def __len__(self) -> int:
        return int(self.manifest["count"])

    def __getitem__(self, index: int) -> LabelledFrame:
        name = f"{range(len(self))[index]:06d}"
        points = read_cloud(self.folder / "frames" / f"{name}.bin", 3)
        return LabelledFrame(points, read_labels(self.folder / "labels" / f"{name}.txt", self._kinds))
