"""The points along each track, in the object's own axes. Frames stream past, and a few numbers stay for each box."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.tracking.offline import Timeline, Track

GROUND_CLEARANCE_M = 0.25
_MARGIN_SHARE = np.array([0.12, 0.12, 0.15])  # of the size, beyond each face
_STRAY_SHARE = 0.005  # of the points at each face: spray, exhaust, aerials


@dataclass(frozen=True, eq=False)
class Gathered:
    """For each of a track's T frames, about the centre of its box there: x is ahead, and z up."""

    counts: np.ndarray  # (T,) of its points
    low: np.ndarray  # (T, 3) their least coordinates, and NaN where there are none
    mean: np.ndarray  # (T, 3)
    high: np.ndarray  # (T, 3)


def gather(tracks: Sequence[Track], timeline: Timeline, clouds: Iterable[np.ndarray]) -> list[Gathered]:
    """`clouds` are each frame's (N, 3 or more) points in its level axes."""
    values = [track.values for track in tracks]
    gathered = [Gathered(np.zeros(len(each), int), *np.full((3, len(each), 3), np.nan)) for each in values]
    firsts, lasts = np.array([track.frames[[0, -1]] for track in tracks], int).reshape(-1, 2).T
    for frame, (points, pose) in enumerate(zip(clouds, timeline.poses, strict=True)):
        live = np.flatnonzero((firsts <= frame) & (frame <= lasts))
        steps = frame - firsts[live]
        boxes = Boxes.of([values[row][step] for row, step in zip(live, steps, strict=True)], [""] * len(live))
        found = _own_points(points, boxes.transformed(np.linalg.inv(pose)))
        for row, step, own in zip(live, steps, found, strict=True):
            if len(own):
                stray = int(_STRAY_SHARE * len(own))
                gathered[row].counts[step] = len(own)
                gathered[row].mean[step] = own.mean(axis=0)
                gathered[row].low[step], gathered[row].high[step] = np.sort(own, axis=0)[[stray, -1 - stray]]
    return gathered


def _own_points(points: np.ndarray, boxes: Boxes) -> list[np.ndarray]:
    """For each box, the points in or just around it, without the ground and its neighbours', in its own axes."""
    reaches = boxes[np.arange(len(boxes))]
    reaches.values[:, 3:6] *= 1 + 2 * _MARGIN_SHARE
    taken = np.zeros(len(points), bool)
    found = []
    for box, rows in zip(boxes.values, rows_inside(points, reaches), strict=True):
        local = (points[rows, :3] - box[:3]) @ make_pose(yaw=box[6])[:3, :3]
        inside = (np.abs(local) <= box[3:6] / 2).all(axis=1)
        taken[rows[inside]] = True
        found.append((rows, local, inside, local[:, 2] > GROUND_CLEARANCE_M - box[5] / 2))
    return [local[raised & (inside | ~taken[rows])] for rows, local, inside, raised in found]
