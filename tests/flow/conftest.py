from functools import cache

import numpy as np
import pytest

from lidar_sim2real.flow.simulated import simulate_pairs
from lidar_sim2real.flow.situations import AWKWARD, ORDINARY
from lidar_sim2real.simulation.config import Site

DRIVE = "2011_09_26_drive_0001_sync"


@pytest.fixture(scope="session")
def simulated():
    """A few pairs of a situation, from different scenes."""

    @cache
    def pairs(situation):
        first = 3 * (sorted(ORDINARY) + list(AWKWARD)).index(situation)
        return [next(simulate_pairs(Site.load("street"), situation, seed=5, index=first + k)) for k in range(3)]

    return pairs


@pytest.fixture
def kitti(tmp_path, simulated):
    """KITTI's raw layout around one simulated pair, frames 30 and 31, which the mapping makes pair 1."""
    pair = simulated("town")[1]
    day = tmp_path / "kitti é" / "2011_09_26"
    scans = day / DRIVE / "velodyne_points" / "data"
    scans.mkdir(parents=True)
    pair.first.tofile(scans / "0000000030.bin")
    pair.second.tofile(scans / "0000000031.bin")
    identity, matrix = (" ".join(map(str, values.ravel())) for values in (np.eye(3), pair.camera.matrix))
    (day / "calib_cam_to_cam.txt").write_text(f"S_rect_02: 1242 375\nR_rect_00: {identity}\nP_rect_02: {matrix}\n")
    (day / "calib_velo_to_cam.txt").write_text(f"R: {identity}\nT: 0 0 0\n")
    (day.parent / "train_mapping.txt").write_text(f"\n2011_09_26 {DRIVE} 0000000030\n")
    return day.parent
