"""Close-ups of a detector's worst false objects and misses, from above and from the side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.metrics.breakdown import Diagnosis
from lidar_sim2real.report.pictures import BACKGROUND, LABEL_COLOUR, Picture, birds_eye, write_text

ACROSS = 4
DOWN = 4
_TILE_PX = 300
_CAPTION_PX = 44
_GAP_PX = 6
_WEAKEST_DRAWN = 0.1
_HOW_TO_READ = "Each is shown from above and from the side. Labels are white, and detections are coloured."


def mistake_pictures(
    frames: Sequence[Diagnosis],
    frame_names: Sequence[str],
    read_points: Callable[[int], np.ndarray],
    min_score: float = 0.3,
) -> dict[str, Picture]:
    """`false_objects`, surest first, and `misses`, best seen first. A label found under `min_score` is a miss."""
    false = []
    missed = []
    for index, frame in enumerate(frames):
        match = frame.match
        false += [(-match.results.scores[row], index, row) for row in np.flatnonzero(~match.hits)[: ACROSS * DOWN]]
        unfound = np.ones(len(match.labels), bool)
        unfound[match.label_rows[match.hits & (match.results.scores >= min_score)]] = False
        counts = np.zeros(len(match.labels), int) if frame.label_points is None else frame.label_points
        missed += [(-counts[row], index, row) for row in np.flatnonzero(unfound)]
    read_points = lru_cache(maxsize=2 * ACROSS * DOWN)(read_points)

    def tile(index: int, subject: Boxes, what: str, cause: str) -> np.ndarray:
        lines = f"{subject.names[0]} {what}: {cause}", f"{np.hypot(*subject.values[0, :2]):.0f} m, {frame_names[index]}"
        return _close_up(read_points(index), frames[index], subject.values[0], lines)

    false_tiles = [
        tile(index, frames[index].match.results[row], f"{-score:.2f}", frames[index].false_causes[row])
        for score, index, row in sorted(false)[: ACROSS * DOWN]
    ]
    missed_tiles = [
        tile(index, frames[index].match.labels[row], f"{-count} pts", frames[index].miss_causes[row] or "low score")
        for count, index, row in sorted(missed)[: ACROSS * DOWN]
    ]
    sheets = {
        "false_objects": ("The highest-scoring false positives", false_tiles),
        "misses": ("The missed objects with the most points", missed_tiles),
    }
    return {name: Picture(title, _sheet(tiles), _HOW_TO_READ) for name, (title, tiles) in sheets.items() if tiles}


def _close_up(points: np.ndarray, frame: Diagnosis, box: np.ndarray, lines: Sequence[str]) -> np.ndarray:
    to_box = np.linalg.inv(make_pose(box[:3], box[6]))
    half_m = max(box[3], 1.5 * box[4], 1.5 * box[5]) / 2 + 1.2
    extent_m = (-half_m, -half_m * 2 / 3, half_m, half_m * 2 / 3)
    near = transform_points(points[np.abs(points[:, 0] - box[0]) < 2 * half_m], to_box)
    near = near[(np.abs(near[:, :2]) < half_m).all(axis=1)]
    results, labels = (boxes.transformed(to_box) for boxes in (frame.match.results, frame.match.labels))
    results = results[(results.scores >= _WEAKEST_DRAWN) | (np.abs(results.values[:, :2]).max(axis=1) < 0.5)]
    results, labels = (boxes[np.abs(boxes.values[:, :2]).max(axis=1) < half_m] for boxes in (results, labels))
    depth_m = box[4] / 2 + 0.5
    slab = near[np.abs(near[:, 1]) < depth_m]
    views = [(near, results, labels), (slab[:, [0, 2, 2]], _from_side(results, depth_m), _from_side(labels, depth_m))]
    caption = np.full((_CAPTION_PX, _TILE_PX, 3), BACKGROUND, np.uint8)
    for row, line in enumerate(lines):
        write_text(caption, line, (6, 17 + 19 * row), LABEL_COLOUR)
    images = [
        birds_eye(_thickened(shown, half_m), *boxes, extent_m=extent_m, size_px=_TILE_PX).image
        for shown, *boxes in views
    ]
    return np.pad(np.vstack([caption, *images]), [(0, _GAP_PX), (0, _GAP_PX), (0, 0)], constant_values=70)


def _from_side(boxes: Boxes, depth_m: float) -> Boxes:
    boxes = boxes[np.abs(boxes.values[:, 1]) < depth_m]
    x, y, z, length, width, height, heading = boxes.values.T
    seen_length = length * np.abs(np.cos(heading)) + width * np.abs(np.sin(heading))
    return replace(boxes, values=np.column_stack([x, z, y, seen_length, height, width, 0 * x]))


def _thickened(points: np.ndarray, half_m: float) -> np.ndarray:
    """Two pixels square, as a far object has only a few."""
    offsets = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)]) * 2 * half_m / _TILE_PX
    return (points[:, None] + offsets).reshape(-1, 3)


def _sheet(tiles: list[np.ndarray]) -> np.ndarray:
    tiles = tiles + [np.full_like(tiles[0], BACKGROUND)] * (-len(tiles) % ACROSS)
    return np.vstack([np.hstack(tiles[start : start + ACROSS]) for start in range(0, len(tiles), ACROSS)])
