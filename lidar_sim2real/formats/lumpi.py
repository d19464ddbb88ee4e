"""The LUMPI data set's `meta.json` and `Label.csv`, and the labels of the organisers' synthetic set, UT-LUMPI."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import exists, read_bytes
from lidar_sim2real.formats.text import Row, read_json, read_rows, read_text
from lidar_sim2real.geometry.boxes import Boxes

CLASSES = ("Person", "Car", "Bicycle", "Motorcycle", "Bus", "Truck", "Van", "Unknown")
SCORED_CLASSES = CLASSES[:-1]
HALF_WIDTH_M = 40.0  # of the challenge's square range
RATE_HZ = 10
MEASUREMENT = r"measure?ment[ _-]?0?([0-6])(?![0-9])"  # one of the data set's folders is misspelt Measurment0
_PLY_FIELDS = {b"time", b"id", b"ray", b"azimuth", b"distance"}
_LATE_ORIGIN_M = (364.0, 85.0, 100.0)  # of the poses of Measurements 4 to 6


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
    path = Path(path)
    frames: dict[int, list[tuple[list[float], str, int]]] = defaultdict(list)
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty.")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=max(",;\t", key=text[:2000].count))
    try:
        rows = (Row(path, reader.line_num, fields) for fields in reader if "".join(fields).strip())
        for index, row in enumerate(rows):
            if index == 0 and re.match(r"\s*[^\s\d.+-]", row.fields[0]):  # the header
                continue
            if len(row.fields) < 16:
                raise row.error(f"expected at least 16 values, found {len(row.fields)}.")
            # 10 × 649.7 may fall just short of 6497, by more if the time was once a float32.
            frame = math.floor(RATE_HZ * row.numbers(0, 1)[0] + 5e-3)
            frames[frame].append((row.numbers(9, 16), _class_name(row, 7), row.integer(1)))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    return {frame: _boxes(objects) for frame, objects in sorted(frames.items())}


def read_synthetic_labels(path: str | Path) -> Boxes:
    """UT-LUMPI's `lbl/NNNNNN.txt`: box, class and perhaps an actor id."""
    rows = read_rows(path, widths=(8, 9))
    return _boxes([(row.numbers(0, 7), _class_name(row, 7), row.integer(8) if row.fields[8:] else -1) for row in rows])


def _class_name(row: Row, column: int) -> str:
    """By number or by name."""
    field = row.fields[column].strip()
    if field[:1].isalpha():
        return field.capitalize() if field.capitalize() in CLASSES else field
    index = row.integer(column)
    if not 0 <= index < len(CLASSES):
        raise row.error(f"class {index} is not one of 0 to {len(CLASSES) - 1}.")
    return CLASSES[index]


def _boxes(objects: list[tuple[list[float], str, int]]) -> Boxes:
    values, names, ids = zip(*objects, strict=True) if objects else ((), (), ())
    return Boxes.of(values, names, ids=ids)
