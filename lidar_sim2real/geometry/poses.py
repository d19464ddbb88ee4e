"""Rigid transforms as 4×4 float64 matrices. SciPy is imported where it is needed, as it is slow to load."""

import numpy as np
from numpy.typing import ArrayLike


def make_pose(position: ArrayLike = (0, 0, 0), yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Turn about x by `roll`, about y by `pitch` and about z by `yaw` (radians), then move to `position`."""
    cy, cp, cr = np.cos([yaw, pitch, roll])
    sy, sp, sr = np.sin([yaw, pitch, roll])
    pose = np.eye(4)
    pose[:3, :3] = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    pose[:3, 3] = position
    return pose


def pose_from_quaternion(position: ArrayLike, xyzw: ArrayLike) -> np.ndarray:
    """The quaternion has its scalar last, and any length but zero."""
    from scipy.spatial.transform import Rotation

    pose = make_pose(position)
    pose[:3, :3] = Rotation.from_quat(xyzw).as_matrix()
    return pose


def quaternion_of(pose: np.ndarray) -> np.ndarray:
    """(4,) x, y, z, w."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(pose[:3, :3]).as_quat()


def yaw_pitch_roll_of(pose: np.ndarray) -> np.ndarray:
    """(3,) radians, as `make_pose` takes them."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX")


def transform_points(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 3) float64, from the first three columns of (N, 3 or more) `points`."""
    return points[:, :3] @ pose[:3, :3].T + pose[:3, 3]


def tilt_deg(direction: np.ndarray) -> float:
    """The angle between a (3,) direction and +z."""
    return float(np.degrees(np.arctan2(np.hypot(direction[0], direction[1]), direction[2])))


def heading_of(pose: np.ndarray) -> float:
    """The part of the rotation that is about z, in radians."""
    return float(np.arctan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1]))


def turned(vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(N, 3) vectors, each turned about z by its one of (N,) angles."""
    x, y, z = vectors.T
    cos, sin = np.cos(angles), np.sin(angles)
    return np.column_stack([x * cos - y * sin, x * sin + y * cos, z])
