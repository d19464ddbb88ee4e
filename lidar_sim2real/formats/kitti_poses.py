"""The LiDAR's poses from KITTI's GPS records, in the tracking and the raw layout."""

import math
from decimal import Decimal
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.kitti import read_calibration
from lidar_sim2real.formats.sequences import sequence_of
from lidar_sim2real.formats.text import Row, read_rows
from lidar_sim2real.formats.trajectories import Trajectory
from lidar_sim2real.geometry.poses import make_pose

RATE_HZ = 10
_EARTH_RADIUS_M = 6_378_137.0


def read_oxts_trajectories(source: str | Path) -> dict[str, Trajectory]:
    """Every `oxts/NNNN.txt` and `<drive>/oxts/data/N.txt` below `source`, if any. Times are from frame numbers."""
    drives: dict[tuple[str, Path], dict[int, Row]] = {}
    for path in map(Path.absolute, list_files(source)):
        if path.suffix != ".txt" or not path.stem.isdecimal():
            continue
        if path.parent.name == "oxts":
            drives[path.stem, path.parents[1] / "calib" / path.name] = dict(enumerate(read_rows(path, [30])))
        elif path.parts[-3:-1] == ("oxts", "data"):
            records = drives.setdefault((sequence_of(path), path.parents[3]), {})
            records.update({int(path.stem): row for row in read_rows(path, [30])})
    return {name: _trajectory(records, calibration) for (name, calibration), records in drives.items() if records}


def _trajectory(records: dict[int, Row], calibration: Path) -> Trajectory:
    imu_to_velo = read_calibration(calibration).imu_to_velo
    if imu_to_velo is None:
        raise InputError(f"Poses need the transform from the IMU to the LiDAR, and {calibration} has none.")
    velo_to_imu = np.linalg.inv(imu_to_velo)
    poses = []
    scale_m = 0.0
    for row in records.values():
        latitude, longitude, altitude, roll, pitch, yaw = row.numbers(0, 6)
        if abs(latitude) >= 90:
            raise row.error(f"{latitude} is not a latitude.")
        # Mercator's projection, true to scale where the drive starts.
        scale_m = scale_m or _EARTH_RADIUS_M * math.cos(math.radians(latitude))
        east_m = scale_m * math.radians(longitude)
        north_m = scale_m * math.log(math.tan(math.radians(90 + latitude) / 2))
        poses.append(make_pose((east_m, north_m, altitude), yaw, pitch, roll) @ velo_to_imu)
    source = next(iter(records.values())).path
    return Trajectory(source, np.array(poses), np.array(list(records)) / RATE_HZ, list(map(Decimal, records)))
