"""Boxes by frame id, as UrbanTwin stores them: `predictions.json`, and a reference's `detection_gt.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.text import json_bytes, parse_json
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.kinds import KINDS, UNKNOWN, kind_of

FILE_NAME = "predictions.json"
MAX_BOXES = 500_000  # in an entry
MAX_RECORDED_BOXES = 2_000_000  # in a recording's detections
MAX_BOXES_PER_FRAME = 20_000
MAX_JSON_BYTES = 128 * 2**20  # for MAX_BOXES
DEFAULT_CLASS = "Car"
_MAX_NAME_LENGTH = 40  # NumPy pads every name to the longest


def predictions_bytes(frames: Mapping[str, Boxes], *, scored: bool = True) -> bytes:
    """Without `scored`, labels. Values keep all their digits, so boxes and their ranking survive.

    A box also gets a "kind" where its class's name doesn't tell it.
    """
    return json_bytes({frame: _records(boxes, scored) for frame, boxes in frames.items()}, indent=None)


def read_predictions(path: str | Path, *, scored: bool = True, max_boxes: int = MAX_BOXES) -> dict[str, Boxes]:
    content = read_bytes(path, MAX_JSON_BYTES * max_boxes // MAX_BOXES)
    return parse_predictions(content, path, scored=scored, max_boxes=max_boxes)


def parse_predictions(
    content: bytes, name: str | Path, *, scored: bool = True, notes: list[str] | None = None, max_boxes: int = MAX_BOXES
) -> dict[str, Boxes]:
    """In the file's order. What the organisers would take without a word is added to `notes`."""
    if content.count(b"{") + content.count(b"[") > 3 * max_boxes or content.count(b",") > 16 * max_boxes:
        raise InputError(f"{name} holds more than the limit of {max_boxes:,} boxes.")
    frames = parse_json(content, name)
    if not isinstance(frames, dict) or not all(isinstance(records, list) for records in frames.values()):
        raise InputError(f"{name} must map each frame id to a list of boxes.")
    counts = [len(records) for records in frames.values()]
    if sum(counts) > max_boxes or max(counts, default=0) > MAX_BOXES_PER_FRAME or len(counts) > max_boxes:
        raise InputError(f"{name} is over the limit of {max_boxes:,} boxes, or {MAX_BOXES_PER_FRAME:,} a frame.")
    parsed = {frame: _boxes(records, f"{name}, frame {frame[:40]}", scored) for frame, records in frames.items()}
    if notes is not None:
        flaws = {
            f"have no class, and count as {DEFAULT_CLASS}": (
                ["class" not in r for r in rows] for rows in frames.values()
            ),
            "have a z or height that is not finite, and can't match in 3D": (
                ~np.isfinite(boxes.values).all(axis=1) for boxes in parsed.values()
            ),
            "have a size of zero or less": ((boxes.values[:, 3:6] <= 0).any(axis=1) for boxes in parsed.values()),
            "have a score outside 0 to 1, which is only ranked": (
                (boxes.scores < 0) | (boxes.scores > 1) for boxes in parsed.values()
            ),
        }
        for flaw, masks in flaws.items():
            found = {
                frame: count for frame, mask in zip(frames, masks, strict=True) if (count := np.count_nonzero(mask))
            }
            if found:
                notes.append(f"{name}: {sum(found.values())} of the boxes {flaw} (first in frame {next(iter(found))}).")
    return parsed


def _records(boxes: Boxes, scored: bool) -> list[dict[str, Any]]:
    records = []
    rows = zip(boxes.values.tolist(), boxes.scores.tolist(), boxes.names.tolist(), boxes.kinds.tolist(), strict=True)
    for box, score, name, kind in rows:
        records.append({"box": box, **({"score": score} if scored else {}), "class": name})
        if kind != kind_of(name):
            records[-1]["kind"] = kind
    return records


def _boxes(records: list[Any], where: str, scored: bool) -> Boxes:
    for index, record in enumerate(records, 1):
        if fault := _fault(record, scored):
            raise InputError(f"{where}, box {index}: {fault}.")
    names = [record.get("class", DEFAULT_CLASS)[:_MAX_NAME_LENGTH] for record in records]
    stated = (record.get("kind") for record in records)
    kinds = [kind if kind in (*KINDS, UNKNOWN) else kind_of(name) for name, kind in zip(names, stated, strict=True)]
    scores = [record["score"] for record in records] if scored else None
    try:
        boxes = Boxes.of([record["box"] for record in records], names, scores, kinds=kinds)
    except OverflowError as error:
        raise InputError(f"{where}: a number is too large.") from error
    checked = np.column_stack([boxes.values[:, [0, 1, 3, 4, 6]], boxes.scores])
    for row, column in np.argwhere(~np.isfinite(checked))[:1]:
        part = ("x", "y", "length", "width", "heading", "score")[column]
        raise InputError(f"{where}, box {row + 1}: its {part} is NaN or infinite, and must be finite.")
    return boxes


def _fault(record: Any, scored: bool) -> str | None:
    if not isinstance(record, dict) or not isinstance(record.get("box"), list):
        return 'it needs a "box", a list of 7 numbers'
    if len(record["box"]) != 7:
        return f"a box needs exactly 7 values, and this has {len(record['box'])}"
    if not {*map(type, record["box"])} <= {int, float}:
        return "the box's values must be numbers, without quotes"
    if scored and "score" not in record:
        return 'it has no "score"'
    if scored and not isinstance(record["score"], int | float):
        return f"the score must be a number, not {'a string' if isinstance(record['score'], str) else 'null or a list'}"
    return None if isinstance(record.get("class", ""), str) else "the class must be a name in quotes"
