"""Everything that geometry knows about the points in the camera's view."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from lidar_sim2real.flow.align import moved
from lidar_sim2real.flow.ego import estimate_ego_motion
from lidar_sim2real.flow.objects import CONFIDENCE, MOVING, estimate_object_motions
from lidar_sim2real.flow.scan import REACH_M, SWEEP, Scan, prepare_scan
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.jit import kernel

MIN_VOXELS = 50
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SceneMotion:
    points: np.ndarray  # (N, 3) of the first scan, ahead of the sensor
    height_m: np.ndarray  # (N,) above the ground
    owner: np.ndarray  # (N,) the row of `poses` that the point follows if it moves
    poses: np.ndarray  # (K, 4, 4) from the first scan's frame to the second's; row 0 is the static world's
    evidence: np.ndarray  # (K, E) that each pose is real; the last column is a confidence from 0 to 1

    def transformed(self, pose: np.ndarray) -> "SceneMotion":
        """The same motion after both scans' axes have been changed by a (4, 4) pose."""
        points = transform_points(self.points, pose).astype(np.float32)
        return replace(self, points=points, poses=pose @ self.poses @ np.linalg.inv(pose))


def estimate_motion(before: Scan, after: Scan) -> SceneMotion:
    """The points of scans that are not motion-compensated are moved to the instant of the exposure."""
    if min(len(before.points), len(after.points)) < MIN_VOXELS:
        log.warning("A scan has almost no points between 2 and %.0f m, so its flow is given as zero.", REACH_M)
        before = after = prepare_scan(np.zeros((0, 3)))
    objects = estimate_object_motions(before, after, estimate_ego_motion(before, after))
    ahead = np.flatnonzero(before.source[:, 0] > np.maximum(0.8 * np.abs(before.source[:, 1]), 1.0))
    points = before.source[ahead]
    owner = np.append(objects.owner, np.int32(0))[before.voxel[ahead]]
    if before.sweep:
        followed = np.where(objects.evidence[owner, CONFIDENCE] > MOVING, owner, 0)
        points -= _displacements(points, objects.poses, followed) * _sweep_delay(points)[:, None]
    return SceneMotion(points, before.height_m[ahead], owner, objects.poses, objects.evidence)


def _sweep_delay(points: np.ndarray) -> np.ndarray:
    """In scan periods after the exposure. The sensor turns clockwise, and triggers the camera as it faces forward."""
    return np.arctan2(points[:, 1], points[:, 0]) * -SWEEP


@kernel
def _displacements(points: np.ndarray, poses: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """How far each point goes under its own pose."""
    steps = np.empty((len(points), 3), points.dtype)
    for i in range(len(points)):
        x, y, z = moved(poses[owner[i]], points[i])
        steps[i, 0] = x - points[i, 0]
        steps[i, 1] = y - points[i, 1]
        steps[i, 2] = z - points[i, 2]
    return steps
