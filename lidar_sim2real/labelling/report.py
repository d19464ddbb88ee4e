"""The report on labelled recordings: who was there, and their paths over the site."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.labelling.recording import LabelledRecording, level_cloud
from lidar_sim2real.labelling.road_users import RoadUser
from lidar_sim2real.report.page import Report, Table
from lidar_sim2real.report.pictures import LABEL_COLOUR, Picture, birds_eye, class_colour
from lidar_sim2real.report.tables import Cell

_MOST_RECORDINGS = 6
_MOST_ROWS = 200
_SITE_FRAMES = 40
_SITE_POINTS = 400_000
_MARGIN_M = 15.0
_SIZE_PX = 1000


def labelling_report(
    recordings: Mapping[str, LabelledRecording],
    users: Mapping[str, Sequence[RoadUser]],
    notes: Sequence[str],
    provenance: Mapping[str, Any],
) -> Report:
    everyone = [user for each in users.values() for user in each]
    busiest = sorted(recordings, key=lambda name: -len(users[name]))[:_MOST_RECORDINGS]
    pictures = [
        picture
        for name in busiest
        for picture in (_paths(name, recordings[name], users[name]), _frame(name, recordings[name]))
    ]
    tables = [_classes(everyone), _least_sure(everyone)]
    return Report("Model-labelled recording", notes, tables=tables, pictures=pictures, provenance=provenance)


def _classes(users: Sequence[RoadUser]) -> Table:
    rows: list[list[Cell]] = []
    for name in sorted({user.summary.name for user in users}):
        members = [user for user in users if user.summary.name == name]
        speeds = [user.summary.mean_speed_mps for user in members if user.moved]
        boxes = sum(len(user.places) for user in members)
        rows.append([name, len(members), len(speeds), f"{np.median(speeds):.1f}" if speeds else None, boxes])
    return Table("Road users", ["Class", "Tracks", "That moved", "Their median speed, m/s", "Boxes"], rows)


def _least_sure(users: Sequence[RoadUser]) -> Table:
    rows: list[list[Cell]] = [
        [each.sequence, each.id, each.name, f"{each.score:.2f}", each.first_file, each.last_file]
        for each in sorted((user.summary for user in users), key=lambda each: each.score)[:_MOST_ROWS]
    ]
    columns = ["Sequence", "Id", "Class", "Score", "First file", "Last file"]
    return Table("Tracks to check first", columns, rows, "The least sure come first. road_users.csv lists them all.")


def _paths(name: str, labelled: LabelledRecording, users: Sequence[RoadUser]) -> Picture:
    sensor = labelled.timeline.poses[:, :2, 3]
    places = np.vstack([sensor, *(user.places for user in users)])
    low, high = places.min(axis=0), places.max(axis=0)
    middle = (low + high) / 2  # map coordinates are too large to draw
    half_m = (high - low).max() / 2 + _MARGIN_M
    last_boxes = Boxes.join([user.last_box for user in users])
    last_boxes.values[:, :2] -= middle
    picture = birds_eye(
        _site_points(labelled) - (*middle, 0),
        replace(last_boxes, ids=np.full(len(last_boxes), -1)),
        title=f"Paths in {name}",
        caption="Each path ends in its road user's last box. The sensor and its path are white.",
        extent_m=(-half_m, -half_m, half_m, half_m),
        size_px=_SIZE_PX,
    )

    def pixels(xy: np.ndarray) -> np.ndarray:
        return (((xy - middle) * (1, -1) / half_m + 1) * _SIZE_PX / 2).round().astype(np.int32)

    for user in users:
        path = pixels(user.places)
        cv2.polylines(picture.image, [path], False, class_colour(user.summary.name), 1, cv2.LINE_AA)
    cv2.polylines(picture.image, [pixels(sensor)], False, LABEL_COLOUR, 2, cv2.LINE_AA)
    cv2.drawMarker(picture.image, pixels(sensor)[-1].tolist(), LABEL_COLOUR, markerSize=12)
    return picture


def _site_points(labelled: LabelledRecording) -> np.ndarray:
    """(N, 3) in the level world, from frames all over the recording."""
    rows = np.unique(np.linspace(0, len(labelled.clouds) - 1, _SITE_FRAMES).round().astype(int))
    random = np.random.default_rng(0)
    parts = []
    for row in rows:
        points = level_cloud(labelled.clouds[row], labelled.levellings[row])
        sample = random.choice(len(points), min(len(points), _SITE_POINTS // len(rows)), replace=False)
        parts.append(transform_points(points[sample], labelled.timeline.poses[row]))
    return np.vstack(parts)


def _frame(name: str, labelled: LabelledRecording) -> Picture:
    row = int(np.argmax([len(boxes) for boxes in labelled.boxes]))
    points = level_cloud(labelled.clouds[row], labelled.levellings[row])
    title = f"Frame {labelled.recording.frames[row]} of {name}"
    return birds_eye(points, labelled.boxes[row], title=title, caption="The busiest one, with the tracks' ids.")
