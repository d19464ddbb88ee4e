"""The points along each track, in the object's own axes. Frames stream past, and a few numbers stay for each box."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.cells import CELLS, END, link_by_cell
from lidar_sim2real.jit import kernel
from lidar_sim2real.tracking.offline import Timeline, Track

GROUND_CLEARANCE_M = 0.25
_REACH_SHARE = (1.24, 1.24, 1.3)  # of the size: points just beyond a face count too
_LONGEST_REACH_M = CELLS / 2 - 1  # so that no cell is visited twice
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


def _own_points(points: np.ndarray, boxes: Boxes) -> Iterator[np.ndarray]:
    """For each box, the points in or just around it, without the ground and its neighbours', in its own axes."""
    points = np.ascontiguousarray(points, np.float32)
    first, following = link_by_cell(points)
    taken = np.zeros(len(points), bool)
    found = np.empty((len(points), 3))
    for box in boxes.values:  # only to mark what lies inside any box
        _points_around(points, first, following, box, taken, found)
    for box in boxes.values:
        yield found[: _points_around(points, first, following, box, taken, found)].copy()


@kernel
def _points_around(
    points: np.ndarray, first: np.ndarray, following: np.ndarray, box: np.ndarray, taken: np.ndarray, found: np.ndarray
) -> int:
    """Write one box's own points to the start of `found`, and return their count. Those inside it become `taken`."""
    half_length, half_width, half_height = box[3] / 2, box[4] / 2, box[5] / 2
    far_x, far_y, far_z = half_length * _REACH_SHARE[0], half_width * _REACH_SHARE[1], half_height * _REACH_SHARE[2]
    cos, sin = np.cos(box[6]), np.sin(box[6])
    reach_x = min(abs(cos) * far_x + abs(sin) * far_y, _LONGEST_REACH_M)
    reach_y = min(abs(sin) * far_x + abs(cos) * far_y, _LONGEST_REACH_M)
    count = 0
    for u in range(int(np.floor(box[0] - reach_x)), int(np.floor(box[0] + reach_x)) + 1):
        for v in range(int(np.floor(box[1] - reach_y)), int(np.floor(box[1] + reach_y)) + 1):
            row = first[u % CELLS, v % CELLS]
            while row != END:
                dx, dy, z = points[row, 0] - box[0], points[row, 1] - box[1], points[row, 2] - box[2]
                x, y = dx * cos + dy * sin, dy * cos - dx * sin
                is_inside = abs(x) <= half_length and abs(y) <= half_width and abs(z) <= half_height
                is_around = abs(x) <= far_x and abs(y) <= far_y and abs(z) <= far_z and not taken[row]
                taken[row] |= is_inside
                if (is_inside or is_around) and z > GROUND_CLEARANCE_M - half_height:
                    found[count, 0], found[count, 1], found[count, 2] = x, y, z
                    count += 1
                row = following[row]
    return count
