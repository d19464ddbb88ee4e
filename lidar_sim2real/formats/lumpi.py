"""The LUMPI data set's `meta.json` and `Label.csv`, and the labels of the organisers' synthetic set, UT-LUMPI."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import exists, read_bytes
from lidar_sim2real.formats.text import LARGEST_INTEGER, Row, read_json, read_rows, read_text
from lidar_sim2real.geometry.boxes import Boxes

CLASSES = ("Person", "Car", "Bicycle", "Motorcycle", "Bus", "Truck", "Van", "Unknown")
SCORED_CLASSES = CLASSES[:-1]
HALF_WIDTH_M = 40.0  # of the challenge's square range
RATE_HZ = 10
MEASUREMENT = r"measure?ment[ _-]?0?([0-6])(?![0-9])"  # one of the data set's folders is misspelt Measurment0
_PLY_FIELDS = {b"time", b"id", b"ray", b"azimuth", b"distance"}
_LATE_ORIGIN_M = (364.0, 85.0, 100.0)  # of the poses of Measurements 4 to 6
_LABEL = np.dtype([("time_s", "f8"), ("box", "f8", 7), ("class", "O"), ("id", "f8")])
_COLUMNS = (0, *range(9, 16), 7, 1)  # of Label.csv, in that order
_BLOCK_CHARACTERS = 2**20
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, eq=False)
class SensorRecord:
    name: str
    pose: np.ndarray  # 4×4, sensor to site
    elevations_deg: list[float]
    steps_per_turn: int


def read_meta(path: str | Path, measurement: int = 4) -> list[SensorRecord]:
    """The LiDARs of one measurement, placed in the coordinates of its frames."""
    meta = read_json(path)
    sessions = meta.get("session") if isinstance(meta, dict) else None
    if not isinstance(sessions, dict):
        raise InputError(f"{path} is not LUMPI's meta.json: it has no 'session' table.")
    sensors = []
    for name, session in sessions.items():
        try:
            if session["type"].lower() == "lidar" and int(session["experimentId"]) == measurement:
                sensors.append(_sensor(name, session, measurement))
        except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, session {name}: {cause}.") from error
    if not sensors:
        raise InputError(f"{path} has no LiDAR in Measurement{measurement}.")
    return sensors


def _sensor(name: str, session: dict[str, Any], measurement: int) -> SensorRecord:
    pose = np.array(session["extrinsic"], np.float64).reshape(4, 4)
    if measurement >= 4:
        pose[:3, 3] -= _LATE_ORIGIN_M
    angles = session["angles"]
    elevations = np.array(json.loads(angles) if isinstance(angles, str) else angles, np.float64).ravel()
    resolution = float(session["horizontal_resolution"])
    if not (np.isfinite(pose).all() and len(elevations) and (np.abs(elevations) <= 90).all() and resolution > 0):
        raise ValueError("its extrinsic, angles or horizontal_resolution is out of range")
    # No sensor fires under 10 times a turn, or 10° apart, so a count and an angle can't be confused.
    steps = round(resolution if resolution > 10 else 360 / resolution)
    return SensorRecord(name, pose, elevations.tolist(), steps)


def measurement_of(path: PurePath) -> int | None:
    """From the file's name or, as in `Measurement4/lidar/`, one of the two folders above it."""
    folders = (re.fullmatch(MEASUREMENT + r"(\.zip)?", part, re.IGNORECASE) for part in path.parts[-2:-4:-1])
    found = re.search(MEASUREMENT, path.name, re.IGNORECASE) or next(filter(None, folders), None)
    return int(found[1]) if found else None


def is_lumpi_frame(path: Path) -> bool:
    """Whether a cloud is recognisably LUMPI's: by a folder of that name, a `Label.csv` beside it, or its fields."""
    folders = path.parents[:2]
    if any(folder.name.lower() == "lumpi" or exists(folder / "Label.csv") for folder in folders):
        return True
    header = read_bytes(path).partition(b"end_header")[0] if path.suffix.lower() == ".ply" else b""
    return _PLY_FIELDS.issubset(header.split())


def read_labels(path: str | Path) -> dict[int, Boxes]:
    """`Label.csv`, by rising frame number. Frames without objects are absent."""
    table = np.concatenate(list(_label_tables(Path(path))))
    # 10 × 649.7 may fall just short of 6497, by more if the time was once a float32.
    frames = np.floor(RATE_HZ * table["time_s"] + 5e-3)
    order = np.argsort(frames, kind="stable")
    numbers, starts = np.unique(frames[order], return_index=True)
    return {
        int(number): Boxes.of(table["box"][rows], table["class"][rows], ids=table["id"][rows])
        for number, rows in zip(numbers, np.split(order, starts[1:]), strict=False)
    }


def _label_tables(path: Path) -> Iterator[np.ndarray]:
    """A `_LABEL` for each row, a block at a time. Only a block that NumPy can't vouch for is read row by row."""
    text = read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    delimiter = max(",;\t", key=text[:2000].count)
    has_started = False
    for first_line, lines in _blocks(text):
        rows = _csv_rows(path, first_line, lines, delimiter)
        if not has_started and (first := next(rows, None)):
            has_started = True
            is_header = re.match(r"\s*[^\s\d.+-]", first.fields[0])
            yield np.array([] if is_header else [_label(first)], _LABEL)
            lines = lines[first.line + 1 - first_line :]
        try:
            yield _plain_labels(path, lines, delimiter)
        except (ValueError, InputError):
            yield np.array(list(map(_label, rows)), _LABEL)


def _blocks(text: str) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first."""
    first_line = 1
    start = 0
    while start < len(text):
        line_end = _LINE_END.search(text, start + _BLOCK_CHARACTERS)
        is_within_quotes = line_end and text.count('"', start, line_end.end()) % 2
        end = line_end.end() if line_end and not is_within_quotes else len(text)
        lines = io.StringIO(text[start:end], newline=None).readlines()
        yield first_line, lines
        first_line += len(lines)
        start = end


def _csv_rows(path: Path, first_line: int, lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        yield from (Row(path, first_line - 1 + reader.line_num, fields) for fields in reader if "".join(fields).strip())
    except csv.Error as error:
        raise InputError(f"{path}, line {first_line - 1 + reader.line_num}: {error}.") from error


def _label(row: Row) -> tuple[float, list[float], str, int]:
    if len(row.fields) < 16:
        raise row.error(f"expected at least 16 values, found {len(row.fields)}.")
    return row.numbers(0, 1)[0], row.numbers(9, 16), _class_name(row, 7), row.integer(1)


def _plain_labels(path: Path, lines: list[str], delimiter: str) -> np.ndarray:
    """What `_label` would give for these lines. Its errors say only that something is amiss, and not where."""
    if not any(map(str.strip, lines)):
        return np.empty(0, _LABEL)
    table = np.loadtxt(lines, _LABEL, comments=None, delimiter=delimiter, quotechar='"', usecols=_COLUMNS, ndmin=1)
    ids = table["id"]
    are_ids_whole = (ids == np.floor(ids)).all() and (np.abs(ids) <= LARGEST_INTEGER).all()
    if not (are_ids_whole and np.isfinite(table["time_s"]).all() and np.isfinite(table["box"]).all()):
        raise ValueError("a number is out of range")
    names = {field: _class_name(Row(path, 0, [field]), 0) for field in set(table["class"])}
    table["class"] = np.array([names[field] for field in table["class"]], object)
    return table


def read_synthetic_labels(path: str | Path) -> Boxes:
    """UT-LUMPI's `lbl/NNNNNN.txt`: box, class and perhaps an actor id."""
    rows = read_rows(path, widths=(8, 9))
    objects = [(row.numbers(0, 7), _class_name(row, 7), row.integer(8) if row.fields[8:] else -1) for row in rows]
    values, names, ids = zip(*objects, strict=True) if objects else ((), (), ())
    return Boxes.of(values, names, ids=ids)


def _class_name(row: Row, column: int) -> str:
    """By number or by name."""
    field = row.fields[column].strip()
    if field[:1].isalpha():
        return field.capitalize() if field.capitalize() in CLASSES else field
    index = row.integer(column)
    if not 0 <= index < len(CLASSES):
        raise row.error(f"class {index} is not one of 0 to {len(CLASSES) - 1}.")
    return CLASSES[index]
