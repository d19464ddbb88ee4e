"""Which of the things that never leave could be road users.

In doubt they are: losing a bin costs a twin less than keeping a person as unlabelled background.
"""

import numpy as np
from scipy.spatial import KDTree

from lidar_sim2real.simulation.twin.clusters import clusters, footprint

VOXEL_M = 0.2
HEAD_HEIGHT_M = 2.3  # people, riders and cars stay below
TRAFFIC_HEIGHT_M = 4.3  # and lorries and buses below this
# The most that these measure.
_CAR_LENGTH_M = 6
_CAR_WIDTH_M = 2.6
_PERSON_WIDTH_M = 1.3
_ANGLES = np.radians(np.arange(0, 180, 2))


def road_user_sized(voxels: np.ndarray, presence: np.ndarray, frequent: np.ndarray) -> np.ndarray:
    """(N,) a mask over the lasting voxels' (N, 3) x, y and height above the ground.

    `presence` is each one's share of the frames. `frequent` are all the voxels that are often occupied.
    """
    still = _large_vehicles(voxels, presence)
    height = voxels[:, 2]
    low = np.flatnonzero(~still & (height < HEAD_HEIGHT_M))
    columns = KDTree(np.unique(voxels[low, :2], axis=0))
    # What is low is judged apart from the poles, walls and bushes that it may stand beside.
    shoulders = voxels[low[height[low] > HEAD_HEIGHT_M - 0.9]]
    overhead = voxels[~still & (height > HEAD_HEIGHT_M) & (height < HEAD_HEIGHT_M + 0.9)]
    uprights = shoulders[KDTree(overhead * (1, 1, 0.3)).query(shoulders * (1, 1, 0.3))[0] < 0.31]
    to_upright_m = KDTree(uprights[:, :2]).query(voxels[:, :2])[0]
    low = low[to_upright_m[low] > 0.25]
    # At the head of a queue only the bumpers coincide from frame to frame.
    frequent = frequent[frequent[:, 2] < HEAD_HEIGHT_M]
    child_high, car_high = (KDTree(frequent[frequent[:, 2] > m, :2]).query(voxels[:, :2])[0] < 0.3 for m in (0.8, 1.2))

    for rows in (low[rows] for rows in clusters(voxels[low], 0.5)):
        box = footprint(voxels[rows])
        sprawling = box.length >= _CAR_LENGTH_M and box.width > _CAR_WIDTH_M  # a car park, or cars against a fence
        for part in [rows[part] for part in clusters(voxels[rows], 0.3)] if sprawling else [rows]:
            box = footprint(voxels[part])
            filled = len(np.unique(voxels[part, :2], axis=0)) * VOXEL_M > 2.2 * box.length  # unlike a fence's corner
            row_of_cars = filled and height[part].max() > 1.2 and 1.1 < box.width <= _CAR_WIDTH_M
            # Glass returns little, so what has a car's outline may show no more than its bonnet.
            outlined = box.length < _PERSON_WIDTH_M or _PERSON_WIDTH_M < box.width <= _CAR_WIDTH_M
            tall_enough = (child_high if outlined else car_high)[part].any()
            sized = tall_enough and (box.length < _CAR_LENGTH_M or row_of_cars)
            skirt = box.length > _PERSON_WIDTH_M and (to_upright_m[part] < 0.5).mean() > 0.35  # of a bush, say
            still[part] = sized and not skirt and not (box.width < 0.7 and _in_a_fence(np.array(box[:2]), columns))
    return still


def _large_vehicles(voxels: np.ndarray, presence: np.ndarray) -> np.ndarray:
    found = np.zeros(len(voxels), bool)
    height = voxels[:, 2]

    def judge(rows: np.ndarray) -> None:
        if HEAD_HEIGHT_M < height[rows].max() < TRAFFIC_HEIGHT_M and height[rows].min() < 1.5 and len(rows) > 30:
            box = footprint(voxels[rows])
            came_or_went = np.quantile(presence[rows], 0.8) < 1
            # Signs on posts can have a van's outline, but not its body.
            body_m = len(np.unique(voxels[rows[height[rows] < 1.6], :2], axis=0)) * VOXEL_M
            sized = 1.8 < box.length < 19.5 and box.width < 3.2
            found[rows] |= sized and (came_or_went or (box.length > 2.2 and box.width > 1.5 and body_m > box.length))

    under_roof = np.flatnonzero(height < TRAFFIC_HEIGHT_M + 0.4)
    for rows in (under_roof[rows] for rows in clusters(voxels[under_roof], 0.7)):
        judge(rows)
        # In a jam, a lorry merges with the cars around it, but its upper part stands alone.
        if not found[rows[0]] and np.median(presence[rows]) < 1:
            upper = voxels[rows[height[rows] > HEAD_HEIGHT_M]]
            below = KDTree(voxels[rows, :2])
            for part in clusters(upper, 0.7):
                if len(part) > 10 and upper[part, 2].max() < TRAFFIC_HEIGHT_M:
                    judge(rows[np.unique(np.concatenate(below.query_ball_point(upper[part, :2], 0.45)))])
    return found


def _in_a_fence(place: np.ndarray, columns: KDTree) -> bool:
    """Whether a line through here is built up for more than a car's length, and has no cars' depth behind it."""
    x, y = (columns.data[columns.query_ball_point(place, 8)] - place).T
    cos, sin = np.cos(_ANGLES)[:, None], np.sin(_ANGLES)[:, None]
    along = x * cos + y * sin
    aside = np.abs(y * cos - x * sin)
    built = np.zeros((len(_ANGLES), 33), bool)  # half metres
    built[np.nonzero(aside < 0.25)[0], ((along[aside < 0.25] + 8) * 2).astype(int).clip(0, 32)] = True
    bare = ((aside > 0.5) & (aside < 1.8)).sum(axis=1) < 0.4 * (aside < 0.25).sum(axis=1)
    return bool((bare & (built.sum(axis=1) / 2 > _CAR_LENGTH_M + 1)).any())
