"""Things that belong to frames, such as clouds, boxes and poses, by sequence. Each folder is a sequence."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.cloud_search import find_cloud_files
from lidar_sim2real.formats.clouds import FrameFile, frames_in
from lidar_sim2real.formats.frame_ids import FrameId, in_time_order

Item = TypeVar("Item")
BySequence = dict[str, dict[FrameId, Item]]  # by sequence name, then by frame in time order
Frames = Mapping[str, Collection[FrameId]]  # each sequence's frames, in time order

APOLLO_SEQUENCE = re.compile(r"result_(.+)_frame", re.IGNORECASE)
UNNAMED = "frames"


def find_sequences(source: str | Path, columns: int | None = None, topic: str | None = None) -> BySequence[FrameFile]:
    """The clouds in and below a folder or zip, or in bags, each of which is a sequence."""
    clouds = frames_in(find_cloud_files(source), columns, topic)
    return by_sequence((cloud.path, sequence_of(cloud.path), FrameId(cloud.name), cloud) for cloud in clouds)


def by_sequence(found: Iterable[tuple[Path, str, FrameId, Item]]) -> BySequence[Item]:
    """From each item's file, sequence and frame."""
    index: BySequence[Item] = {}
    origins: dict[tuple[str, FrameId], Path] = {}
    for path, sequence, frame, item in found:
        if not frame.numbers:
            raise InputError(f"{path}: the name {frame} has no frame number or time, as in 233 or 1700000000.1.")
        if other := origins.get((sequence, frame)):
            raise InputError(
                f"Frame {frame} of sequence {sequence} is given twice, by {other} and {path}. "
                "Name a folder that holds just one of them."
            )
        origins[sequence, frame] = path
        index.setdefault(sequence, {})[frame] = item
    return {name: {frame: items[frame] for frame in in_time_order(items)} for name, items in index.items()}


def sequence_of(path: Path) -> str:
    """`9048_1` for `result_9048_1_frame/233.pcd`, `9048_1/233.txt` and `result_9048_1_frame.txt`."""
    folder = path.absolute().parent
    if folder.parts[-2:] in [("velodyne_points", "data"), ("oxts", "data")]:  # a KITTI raw drive
        folder = folder.parents[1]
    elif folder.name == "velodyne" and folder.parent.name.isdecimal():  # KITTI's odometry set
        folder = folder.parent
    name = (folder.resolve().name if folder.name == ".." else folder.name).removesuffix(".zip") or UNNAMED
    spelt_out = APOLLO_SEQUENCE.fullmatch(path.stem) or APOLLO_SEQUENCE.fullmatch(name)
    return spelt_out[1] if spelt_out and not spelt_out[1].startswith(".") else name


def named_like(found: dict[str, Item], sequences: Collection[str]) -> dict[str, Item]:
    """Plain folders such as `clouds/` and `poses/` name no sequence, so a lone one on each side is the same one."""
    names = [*found, *sequences]
    if len(found) == len(sequences) == 1 and not all(re.fullmatch(r"[0-9]+_[0-9]+", name) for name in names):
        return {names[1]: found[names[0]]}
    return found


def each_frame(sequences: BySequence[Item]) -> list[Item]:
    return [item for frames in sequences.values() for item in frames.values()]


def frame_keys(sequences: Frames) -> list[tuple[str, FrameId]]:
    return [(name, frame) for name, frames in sequences.items() for frame in frames]


def shaped_like(sequences: Frames, items: Iterable[Item]) -> BySequence[Item]:
    """The inverse of `each_frame`."""
    shaped: BySequence[Item] = {name: {} for name in sequences}
    for (name, frame), item in zip(frame_keys(sequences), items, strict=True):
        shaped[name][frame] = item
    return shaped


def by_full_name(sequences: BySequence[Item]) -> dict[str, Item]:
    """With keys such as `9048_1/233`."""
    return {f"{name}/{frame}": item for name, frames in sequences.items() for frame, item in frames.items()}


def from_full_names(items: Mapping[str, Item], path: Path) -> BySequence[Item]:
    """The inverse of `by_full_name`, for what the file `path` holds. A name need not have a sequence."""
    found = []
    for full_name, item in items.items():
        sequence, _, name = full_name.rpartition("/")
        if not all(re.fullmatch(r"[^./\\\0][^/\\\0]{0,199}", part) for part in (sequence or UNNAMED, name)):
            raise InputError(f"{path}: '{full_name[:80]}' can't name a frame's file. Use FRAME or SEQUENCE/FRAME.")
        found.append((path, sequence or UNNAMED, FrameId(name), item))
    return by_sequence(found)
