"""The Apollo contest's files: clouds, labels in both layouts, poses and results, in folders or zips."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.clouds import SUFFIXES, frame_name
from lidar_sim2real.formats.predictions import MAX_BOXES_PER_FRAME
from lidar_sim2real.formats.text import Row, read_rows
from lidar_sim2real.geometry.boxes import Boxes

Item = TypeVar("Item")
BySequence = dict[str, dict[int, Item]]  # sequence name, then frame number in rising order

DETECTIONS, TRACKS = "detection_result", "tracking_result"
MAX_COORDINATE_M = 1e7
TYPE_NAMES = ("Car", "Truck", "Pedestrian", "Cyclist", "Cone", "Other")  # of types 1 to 6
_TYPES = {name.lower(): number for number, name in enumerate(TYPE_NAMES, 1)} | {
    **dict.fromkeys(["van", "vehicle"], 1),
    **dict.fromkeys(["bus", "trailer"], 2),
    "person": 3,
    **dict.fromkeys(["bicycle", "motorcycle", "motorcyclist"], 4),
}
_LAST_SCORED_TYPE = 4
_FRAME_STEP = 5
_SEQUENCE_FOLDER = re.compile(r"result_(.+)_frame", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,18}")


@dataclass(frozen=True, eq=False)
class StampedPose:
    pose: np.ndarray  # 4×4 float64, sensor to world
    time_s: float


def types_of(names: np.ndarray) -> np.ndarray:
    """The contest's type of each class name, whatever its case; 6 for a name that has none."""
    return np.array([_TYPES.get(name.lower(), 6) for name in names.tolist()], np.int64)


def find_frames(source: str | Path) -> BySequence[Path]:
    """Each folder of clouds is a sequence."""
    clouds = [path for path in list_files(source) if path.suffix.lower() in SUFFIXES]
    if not clouds:
        raise InputError(f"{source} holds no point clouds ({', '.join(SUFFIXES)}).")
    for path in clouds:
        if not _NUMBER.fullmatch(frame_name(path)):
            raise InputError(f"{path} has no frame number. Name frames like result_9048_1_frame/233.pcd.")
    return _index((path, int(frame_name(path)), path) for path in clouds)


def read_poses(source: str | Path) -> BySequence[StampedPose]:
    """From a `233_pose.txt` for each frame, or from a sequence's `poses.txt` with a line for each."""
    found = []
    for path in _text_files(source):
        if own := re.fullmatch(r"([0-9]+)_pose", path.stem, re.IGNORECASE):
            rows = read_rows(path, [9])
            if len(rows) != 1:
                raise InputError(f"{path} must hold one line, `index time x y z qx qy qz qw`, not {len(rows)}.")
            found.append((path, int(own[1]), _pose(rows[0])))
        elif path.stem.lower() in ("pose", "poses") or path == Path(source):
            found += [(path, row.integer(0), _pose(row)) for row in read_rows(path, [9])]
    if not found:
        raise InputError(f"{source} holds no poses: files like result_9048_1_frame/233_pose.txt, or a poses.txt.")
    return _index(found)


def holds_poses(source: str | Path) -> bool:
    return any(path.stem.lower().endswith(("pose", "poses")) for path in _text_files(source))


def read_labels(source: str | Path, frames: Mapping[str, Collection[int]] | None = None) -> BySequence[Boxes]:
    """Either layout, with or without ids. In a whole data set's folder, only what lies under a `label` folder.

    The older layout can't list a frame without objects, so those are taken from the `frames` known to exist.
    """
    files = _text_files(source)
    files = [path for path in files if "label" in str(path.relative_to(source)).lower()] or files
    found = []
    for path in files:
        if _NUMBER.fullmatch(path.stem):
            found.append((path, int(path.stem), _boxes(read_rows(path, [8, 9]), scored=False)))
        elif older := _SEQUENCE_FOLDER.fullmatch(path.stem):
            lines: dict[int, list[Row]] = {}
            for row in read_rows(path, [9, 10]):
                lines.setdefault(row.integer(0), []).append(Row(path, row.line, row.fields[1:]))
            first = min(lines, default=None)
            step = math.gcd(_FRAME_STEP, *(number - (first or 0) for number in lines))
            empty = [n for n in (frames or {}).get(older[1], ()) if first is None or (n - first) % step == 0]
            found += [(path, n, _boxes(lines.get(n, []), scored=False)) for n in {*lines, *empty}]
    if not found:
        raise InputError(f"{source} holds no labels: files like 9048_1/233.txt or result_9048_1_frame.txt.")
    return _index(found)


@dataclass(frozen=True)
class Results:
    detections: BySequence[Boxes] | None
    tracks: BySequence[Boxes] | None


def read_results(source: str | Path) -> Results:
    """One result folder or its zip, or a folder or zip that holds both."""
    files = list_files(source)
    named = {}
    for kind in (DETECTIONS, TRACKS):
        archives = [path for path in files if path.name.lower() == f"{kind}.zip" and path.is_file()]
        unpacked = [path for path in files if kind in path.relative_to(source).parts]
        if paths := unpacked or [path for archive in archives for path in list_files(archive)]:
            named[kind] = _read_result_files(paths, source, [10] if kind == TRACKS else [9, 10])
    if named:
        return Results(named.get(DETECTIONS), named.get(TRACKS))
    results = _read_result_files(files, source, [9, 10])
    with_ids = {bool(boxes.ids[0] >= 0) for frames in results.values() for boxes in frames.values() if len(boxes)}
    if len(with_ids) > 1:
        raise InputError(f"{source} mixes detections (`type box score`) with tracks (`id type box score`).")
    are_tracks = True in with_ids if with_ids else Path(source).stem == TRACKS
    return Results(None, results) if are_tracks else Results(results, None)


def result_files(results: BySequence[Boxes], *, with_ids: bool) -> dict[str, bytes]:
    """The content of a result folder, by relative path. Classes that the contest doesn't score are left out."""
    return {
        f"{sequence}/{number}.txt": _result_text(boxes, with_ids).encode()
        for sequence, frames in results.items()
        for number, boxes in frames.items()
    }


def has_scored_type(boxes: Boxes) -> np.ndarray:
    return types_of(boxes.names) <= _LAST_SCORED_TYPE


def each_frame(sequences: BySequence[Item]) -> list[Item]:
    return [item for frames in sequences.values() for item in frames.values()]


def named_like(found: BySequence[Item], sequences: Collection[str]) -> BySequence[Item]:
    """Plain folders such as `clouds/` and `poses/` name no sequence, so a lone one on each side is the same one."""
    names = [*found, *sequences]
    if len(found) == len(sequences) == 1 and not all(re.fullmatch(r"[0-9]+_[0-9]+", name) for name in names):
        return {names[1]: found[names[0]]}
    return found


def sequence_of(path: Path) -> str:
    """`9048_1` for `result_9048_1_frame/233.pcd`, `9048_1/233.txt` and `result_9048_1_frame.txt`."""
    folder = path.absolute().parent
    if folder.parts[-2:] in [("velodyne_points", "data"), ("oxts", "data")]:  # a KITTI raw drive
        folder = folder.parents[1]
    name = (folder.resolve().name if folder.name == ".." else folder.name).removesuffix(".zip") or "frames"
    spelt_out = _SEQUENCE_FOLDER.fullmatch(path.stem) or _SEQUENCE_FOLDER.fullmatch(name)
    return spelt_out[1] if spelt_out and not spelt_out[1].startswith(".") else name


def _text_files(source: str | Path) -> list[Path]:
    return [path for path in list_files(source) if path.suffix.lower() == ".txt"]


def _index(found: Iterable[tuple[Path, int, Item]]) -> BySequence[Item]:
    index: BySequence[Item] = {}
    origins: dict[tuple[str, int], Path] = {}
    for path, number, item in found:
        sequence = sequence_of(path)
        if other := origins.get((sequence, number)):
            raise InputError(
                f"Frame {number} of sequence {sequence} is given twice, by {other} and {path}. "
                "Name a folder that holds just one of them."
            )
        origins[sequence, number], index.setdefault(sequence, {})[number] = path, item
    return {sequence: dict(sorted(frames.items())) for sequence, frames in index.items()}


def _read_result_files(files: list[Path], source: str | Path, widths: list[int]) -> BySequence[Boxes]:
    files = [path for path in files if path.suffix.lower() == ".txt" and _NUMBER.fullmatch(path.stem)]
    if not files:
        raise InputError(f"{source} holds no results: files like 9048_1/233.txt.")
    return _index((path, int(path.stem), _boxes(read_rows(path, widths), scored=True)) for path in files)


def _boxes(rows: list[Row], *, scored: bool) -> Boxes:
    """One frame's lines, `[id] type box [score]`."""
    if not rows:
        return Boxes.of()
    if len(rows) > MAX_BOXES_PER_FRAME:
        raise InputError(f"{rows[0].path} has {len(rows):,} boxes in a frame; the limit is {MAX_BOXES_PER_FRAME:,}.")
    type_column = len(rows[0].fields) - 8 - scored
    layout = f"`{'id ' * type_column}type x y z length width height heading{' score' * scored}`"
    names, numbers, ids, seen = [], [], [], set()
    for row in rows:
        if len(row.fields) != len(rows[0].fields):
            raise row.error(f"expected {layout}, as on line {rows[0].line}.")
        kind, *values = row.numbers(type_column)
        if kind not in (1, 2, 3, 4, 5, 6):
            raise row.error(f"type {row.fields[type_column]} is not one of 1 to 6. Expected {layout}.")
        if min(values[3:6]) < 0 or max(map(abs, values[:6])) > MAX_COORDINATE_M:
            raise row.error(f"a size is negative, or a value is over {MAX_COORDINATE_M:,.0f} m. Expected {layout}.")
        names.append(TYPE_NAMES[int(kind) - 1])
        numbers.append(values)
        ids.append(row.integer(0) if type_column else -1)
        if type_column and scored and (ids[-1] < 0 or ids[-1] in seen):
            raise row.error(f"id {ids[-1]} is {'negative' if ids[-1] < 0 else 'used twice in this frame'}.")
        seen.add(ids[-1])
    table = np.array(numbers)
    return Boxes.of(table[:, :7].copy(), names, table[:, 7] if scored else None, ids)


def _pose(row: Row) -> StampedPose:
    time_s, *position, x, y, z, w = row.numbers(1)
    length = math.hypot(x, y, z, w)
    if abs(length - 1) > 0.02 or max(map(abs, position)) > MAX_COORDINATE_M:
        raise row.error("expected `index time x y z qx qy qz qw`, in metres and with a quaternion of length 1.")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / length
    pose = np.eye(4)
    pose[:3, :3] += 2 * w / length * cross + 2 * cross @ cross
    pose[:3, 3] = position
    return StampedPose(pose, time_s)


def _result_text(boxes: Boxes, with_ids: bool) -> str:
    rows = zip(boxes.ids.tolist(), types_of(boxes.names).tolist(), boxes.values.tolist(), boxes.scores, strict=True)
    line = "{0} " * with_ids + "{1}" + "".join(f" {{{column}:.4f}}" for column in range(3, 10)) + " {2:.8g}\n"
    return "".join(
        line.format(track, kind, score, *box) for track, kind, box, score in rows if kind <= _LAST_SCORED_TYPE
    )
