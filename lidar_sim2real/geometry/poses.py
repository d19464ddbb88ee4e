"""Rigid transforms as 4×4 float64 matrices."""

import numpy as np
from numpy.typing import ArrayLike


def make_pose(position: ArrayLike = (0, 0, 0), yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Turn about x by `roll`, about y by `pitch` and about z by `yaw` (radians), then move to `position`."""
    (cy, cp, cr), (sy, sp, sr) = np.cos([yaw, pitch, roll]), np.sin([yaw, pitch, roll])
    pose = np.eye(4)
    pose[:3, :3] = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    pose[:3, 3] = position
    return pose


def transform_points(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 3) float64, from the first three columns of `points`."""
    return points[:, :3] @ pose[:3, :3].T + pose[:3, 3]


def heading_of(pose: np.ndarray) -> float:
    return float(np.arctan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1]))
