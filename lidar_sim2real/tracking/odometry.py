"""A moving sensor's poses from its scans: KISS-ICP, with each step checked against the scenery's plan."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.extras import require
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.tracking.scenery import REACH_M, Scenery, plan_of, shared_by_shift

_VOXEL_M = 1.0
_MOST_KEYPOINTS = 1500
_CONVERGED = 5e-4  # metres and radians of one iteration
_CELL_M = 0.4
_FEWEST_CELLS = 30
_TOP_SPEED_M_S = 45.0
_TOP_TURN_RATE = np.radians(90)  # a second
_TURN_STEP = np.radians(1.0)
_SAME_PLACE_M = 0.6  # a plan's cells blur a shift by this much
_OTHER_PLACE_M = 2.0
_LEAST_SHARED = 0.15  # of the sparser plan's cells
_MOST_RIVAL_SHARE = 0.9  # of the best fit: along a bare wall, every shift fits alike
_KERNEL_M = 0.15  # narrow, as the start is already close


class Fix(NamedTuple):
    """Where the sensor was at one time."""

    time_s: float
    pose: np.ndarray  # (4, 4)


def continued(earlier: Fix, later: Fix, time_s: float) -> np.ndarray:
    """The (4, 4) pose at any time, if the sensor moves and turns as it does between these two."""
    from scipy.spatial.transform import Rotation

    step = np.linalg.inv(earlier.pose) @ later.pose
    share = (time_s - later.time_s) / (later.time_s - earlier.time_s)
    # Going back must retrace the step, whose translation is in the earlier pose's axes.
    start, share = (later, share) if share > 0 else (earlier, share + 1)
    part = make_pose(share * step[:3, 3])
    part[:3, :3] = Rotation.from_rotvec(share * Rotation.from_matrix(step[:3, :3]).as_rotvec()).as_matrix()
    return start.pose @ part


class Odometry:
    """Give it scans in time order. KISS-ICP finds a pose only from nearby, and can't tell when it has failed.

    So a pose counts only if no shift lays the scenery better on the last scan's. Where that is not so, as at the
    start or in a sharp turn, a search through all turns and shifts gives KISS-ICP a new start.
    """

    def __init__(self) -> None:
        require("kiss_icp", "odometry", "The sensor moves, and there are no poses=. Estimating them")
        from kiss_icp.config import KISSConfig
        from kiss_icp.kiss_icp import KissICP

        config = KISSConfig()
        config.data.max_range = REACH_M
        config.mapping.voxel_size = _VOXEL_M
        config.registration.convergence_criterion = _CONVERGED
        config.registration.max_num_threads = 1  # so that the same scans give the same poses
        self._kiss = KissICP(config)
        self._plan = np.zeros((0, 0), bool)  # of the last scan that was located
        self.fixes: list[Fix] = []  # in the axes of the first

    def locate(self, scenery: Scenery, time_s: float) -> None:
        """Add this scan's pose to `fixes`, unless the scenery confirms none."""
        plan = plan_of(scenery.upright, _CELL_M)
        if plan.sum() < _FEWEST_CELLS:
            return
        keypoints, map_points = self._kiss.voxelize(scenery.points.astype(np.float64))
        keypoints = keypoints[:: len(keypoints) // _MOST_KEYPOINTS + 1]
        pose = self._follow(keypoints, scenery.upright, time_s) if self.fixes else np.eye(4)
        if pose is None and len(self.fixes) == 1:  # a recording may begin with a sliver of a sweep
            self._kiss.local_map.clear()
            self.fixes.clear()
            pose = np.eye(4)
        if pose is not None:
            self._kiss.local_map.update(map_points, pose)
            self._plan = plan
            self.fixes.append(Fix(time_s, pose))

    def _follow(self, keypoints: np.ndarray, upright: np.ndarray, time_s: float) -> np.ndarray | None:
        last = self.fixes[-1]
        to_last = np.linalg.inv(last.pose)
        if len(self.fixes) > 1:
            pose = self._align(keypoints, continued(self.fixes[-2], last, time_s))
            if _fits(self._plan, transform_points(upright, to_last @ pose)):
                return pose
        pose = self._align(keypoints, last.pose @ _search(self._plan, upright, time_s - last.time_s))
        return pose if _fits(self._plan, transform_points(upright, to_last @ pose)) else None

    def _align(self, keypoints: np.ndarray, start: np.ndarray) -> np.ndarray:
        return self._kiss.registration.align_points_to_map(
            keypoints, self._kiss.local_map, start, max_correspondance_distance=_VOXEL_M, kernel=_KERNEL_M
        )


def _shifts_m(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The shift of each row or column of `shared_by_shift`, and the (size, size) lengths of them all."""
    along_m = np.fft.fftfreq(size, 1 / size) * _CELL_M
    return along_m, np.hypot(along_m[:, None], along_m)


def _fits(known: np.ndarray, upright: np.ndarray) -> bool:
    """Whether (N, 3) points lie on the plan where they are, and plainly better than anywhere else."""
    plan = plan_of(upright, _CELL_M)
    shared = shared_by_shift(known, plan)
    _, lengths_m = _shifts_m(len(plan))
    here = shared[lengths_m <= _SAME_PLACE_M].max()
    rival = shared[lengths_m >= _OTHER_PLACE_M].max()
    sparser = max(min(plan.sum(), known.sum()), _FEWEST_CELLS)
    return bool(here == shared.max() and here >= _LEAST_SHARED * sparser and rival <= _MOST_RIVAL_SHARE * here)


def _search(known: np.ndarray, upright: np.ndarray, elapsed_s: float) -> np.ndarray:
    """The (4, 4) step, of those that the time allows, which lays most of (N, 3) points on the plan."""
    along_m, lengths_m = _shifts_m(len(known))
    within_reach = lengths_m <= _TOP_SPEED_M_S * elapsed_s + _OTHER_PLACE_M
    steps = int(np.ceil(min(_TOP_TURN_RATE * elapsed_s, np.pi) / _TURN_STEP))
    candidates = []
    for turn in np.arange(-steps, steps + 1) * _TURN_STEP:
        plan = plan_of(transform_points(upright, make_pose(yaw=turn)), _CELL_M)
        shared = shared_by_shift(known, plan) * within_reach
        row, column = np.unravel_index(shared.argmax(), shared.shape)
        candidates.append((shared.max(), make_pose((along_m[row], along_m[column], 0), turn)))
    return max(candidates, key=lambda candidate: candidate[0])[1]
