"""The Apollo contest's labels, in both layouts, and its results, in folders or zips."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.predictions import MAX_BOXES_PER_FRAME
from lidar_sim2real.formats.sequences import APOLLO_SEQUENCE, BySequence, Frames, by_sequence, each_frame, sequence_of
from lidar_sim2real.formats.text import Row, read_rows
from lidar_sim2real.formats.trajectories import MAX_COORDINATE_M
from lidar_sim2real.geometry.boxes import Boxes

DETECTIONS = "detection_result"
TRACKS = "tracking_result"
TYPE_NAMES = ("Car", "Truck", "Pedestrian", "Cyclist", "Cone", "Other")  # of types 1 to 6
_TYPE_OF_KIND = {"car": 1, "small_van": 1, "van": 1, "truck": 2, "bus": 2, "person": 3, "bicycle": 4, "motorcycle": 4}
_CONE = 5
_OTHER = 6
_FRAME_STEP = 5
_DIGITS = re.compile(r"[0-9]+(\.[0-9]+)?")


def type_numbers(boxes: Boxes) -> np.ndarray:
    """(N,) the contest's type of each box, by its kind."""
    pairs = zip(boxes.kinds.tolist(), boxes.names.tolist(), strict=True)
    types = [_TYPE_OF_KIND.get(kind, _CONE if name.lower().endswith("cone") else _OTHER) for kind, name in pairs]
    return np.array(types, np.int64)


def read_labels(source: str | Path, frames: Frames | None = None) -> BySequence[Boxes]:
    """Either layout, with or without ids. In a whole data set's folder, only what lies under a `label` folder.

    The older layout can't list a frame without objects, so those are taken from the `frames` known to exist.
    """
    files = [path for path in list_files(source) if path.suffix.lower() == ".txt"]
    files = [path for path in files if "label" in str(path.relative_to(source)).lower()] or files
    found = [(path, FrameId(path.stem), _boxes(read_rows(path, [8, 9]), scored=False)) for path in _frame_files(files)]
    for path in files:
        if older := APOLLO_SEQUENCE.fullmatch(path.stem):
            labels = _read_older_labels(path, (frames or {}).get(older[1], ()))
            found += [(path, frame, boxes) for frame, boxes in labels.items()]
    if not found:
        raise InputError(f"{source} holds no labels: files like 9048_1/233.txt or result_9048_1_frame.txt.")
    return by_sequence((path, sequence_of(path), frame, boxes) for path, frame, boxes in found)


def _read_older_labels(path: Path, known: Iterable[FrameId]) -> dict[FrameId, Boxes]:
    lines: dict[int, list[Row]] = {}
    for row in read_rows(path, [9, 10]):
        lines.setdefault(row.integer(0), []).append(Row(path, row.line, row.fields[1:]))
    first = min(lines, default=0)
    step = math.gcd(_FRAME_STEP, *(number - first for number in lines))
    empty = {frame: Boxes.of() for frame in known if not lines or (int(frame.numbers[-1]) - first) % step == 0}
    return empty | {FrameId(str(number)): _boxes(rows, scored=False) for number, rows in lines.items()}


@dataclass(frozen=True)
class Results:
    detections: BySequence[Boxes] | None
    tracks: BySequence[Boxes] | None


def read_results(source: str | Path) -> Results:
    """One result folder or its zip, or a folder or zip that holds both."""
    files = list_files(source)
    named = {}
    for folder in (DETECTIONS, TRACKS):
        archives = [path for path in files if path.name.lower() == f"{folder}.zip" and path.is_file()]
        unpacked = [path for path in files if folder in path.relative_to(source).parts]
        if paths := unpacked or [path for archive in archives for path in list_files(archive)]:
            named[folder] = _read_result_files(paths, source, [10] if folder == TRACKS else [9, 10])
    if named:
        return Results(named.get(DETECTIONS), named.get(TRACKS))
    results = _read_result_files(files, source, [9, 10])
    with_ids = {bool(boxes.ids[0] >= 0) for boxes in each_frame(results) if len(boxes)}
    if len(with_ids) > 1:
        raise InputError(f"{source} mixes detections (`type box score`) with tracks (`id type box score`).")
    are_tracks = True in with_ids if with_ids else Path(source).stem == TRACKS
    return Results(None, results) if are_tracks else Results(results, None)


def read_corrected_tracks(path: Path) -> Boxes:
    """One frame of `tracking_result` as labels. A line that someone has added needs no score."""
    rows = [Row(path, row.line, row.fields[:9]) for row in read_rows(path, [9, 10])]
    return _boxes(rows, scored=False)


def result_files(results: BySequence[Boxes], *, with_ids: bool) -> dict[str, bytes]:
    """The content of a result folder, by relative path. It has no place for the `unscored_classes`."""
    return {
        f"{sequence}/{frame}.txt": _result_text(boxes[boxes.kinds != ""], with_ids).encode()
        for sequence, frames in results.items()
        for frame, boxes in frames.items()
    }


def unscored_classes(results: BySequence[Boxes]) -> Counter[str]:
    """How many boxes there are of each class that is none of the types 1 to 4."""
    return Counter(name for boxes in each_frame(results) for name in boxes.names[boxes.kinds == ""].tolist())


def _frame_files(files: list[Path]) -> list[Path]:
    """The text files that are named by a number or, if none is, by the commonest pattern that holds one."""
    patterns = {
        path: _DIGITS.sub("0", path.stem)
        for path in files
        if path.suffix.lower() == ".txt" and not path.stem.lower().endswith(("_pose", "_frame"))
    }
    counts = Counter(pattern for pattern in patterns.values() if "0" in pattern)
    wanted = "0" if "0" in counts else max(counts, key=counts.__getitem__, default=None)
    return [path for path, pattern in patterns.items() if pattern == wanted]


def _read_result_files(files: list[Path], source: str | Path, widths: list[int]) -> BySequence[Boxes]:
    files = _frame_files(files)
    if not files:
        raise InputError(f"{source} holds no results: files like 9048_1/233.txt.")
    return by_sequence(
        (path, sequence_of(path), FrameId(path.stem), _boxes(read_rows(path, widths), scored=True)) for path in files
    )


def _boxes(rows: list[Row], *, scored: bool) -> Boxes:
    """One frame's lines, `[id] type box [score]`."""
    if not rows:
        return Boxes.of()
    if len(rows) > MAX_BOXES_PER_FRAME:
        raise InputError(f"{rows[0].path} has {len(rows):,} boxes in a frame; the limit is {MAX_BOXES_PER_FRAME:,}.")
    type_column = len(rows[0].fields) - 8 - scored
    layout = f"`{'id ' * type_column}type x y z length width height heading{' score' * scored}`"
    names = []
    numbers = []
    ids = []
    seen = set()
    for row in rows:
        if len(row.fields) != len(rows[0].fields):
            raise row.error(f"expected {layout}, as on line {rows[0].line}.")
        type_number, *values = row.numbers(type_column)
        if type_number not in (1, 2, 3, 4, 5, 6):
            raise row.error(f"type {row.fields[type_column]} is not one of 1 to 6. Expected {layout}.")
        if min(values[3:6]) < 0 or max(map(abs, values[:6])) > MAX_COORDINATE_M:
            raise row.error(f"a size is negative, or a value is over {MAX_COORDINATE_M:,.0f} m. Expected {layout}.")
        names.append(TYPE_NAMES[int(type_number) - 1])
        numbers.append(values)
        ids.append(row.integer(0) if type_column else -1)
        if type_column and scored and (ids[-1] < 0 or ids[-1] in seen):
            raise row.error(f"id {ids[-1]} is {'negative' if ids[-1] < 0 else 'used twice in this frame'}.")
        seen.add(ids[-1])
    table = np.array(numbers)
    return Boxes.of(table[:, :7].copy(), names, table[:, 7] if scored else None, ids)


def _result_text(boxes: Boxes, with_ids: bool) -> str:
    line = "{0} " * with_ids + "{1}" + "".join(f" {{{column}:.4f}}" for column in range(3, 10)) + " {2:.8g}\n"
    rows = zip(boxes.ids.tolist(), type_numbers(boxes).tolist(), boxes.scores, boxes.values.tolist(), strict=True)
    return "".join(line.format(track, type_number, score, *box) for track, type_number, score, box in rows)
