"""Writing a binary PCD."""

import numpy as np

from lidar_sim2real.geometry.points import viewpoint_of
from lidar_sim2real.geometry.poses import quaternion_of

_FIELDS = ("x", "y", "z", "intensity")


def pcd_bytes(points: np.ndarray) -> bytes:
    """Of (N, 3) points or (N, 4) with reflectivity, in their own precision, and with any viewpoint that they carry."""
    return pcd_of_fields(dict(zip(_FIELDS, np.asarray(points).T, strict=False)), viewpoint_of(points))


def pcd_of_fields(fields: dict[str, np.ndarray], viewpoint: np.ndarray | None = None) -> bytes:
    """Of named (N,) columns of numbers, each in its own type."""
    records = np.rec.fromarrays(list(fields.values()))
    count = len(records)
    pose = np.eye(4) if viewpoint is None else viewpoint
    header: dict[str, list[object]] = {
        "VERSION": ["0.7"],
        "FIELDS": list(fields),
        "SIZE": [column.itemsize for column in fields.values()],
        "TYPE": [column.dtype.kind.upper() for column in fields.values()],
        "COUNT": [1] * len(fields),
        "WIDTH": [count],
        "HEIGHT": [1],
        "VIEWPOINT": [f"{value:.15g}" for value in (*pose[:3, 3], *np.roll(quaternion_of(pose), 1))],
        "POINTS": [count],
        "DATA": ["binary"],
    }
    lines = "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in header.items())
    return f"# .PCD v0.7 - Point Cloud Data file format\n{lines}".encode() + records.tobytes()
