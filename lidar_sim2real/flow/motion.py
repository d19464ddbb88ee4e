"""Everything that geometry knows about a scan's points: for the camera's view, and for each point."""

from dataclasses import dataclass, replace

import numpy as np

from lidar_sim2real.flow.align import moved
from lidar_sim2real.flow.objects import ObjectMotions
from lidar_sim2real.flow.scan import SWEEP, Scan
from lidar_sim2real.formats.scene_flow import SceneFlow
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.jit import kernel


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


def motion_ahead(scan: Scan, objects: ObjectMotions) -> SceneMotion:
    """The points of a scan that is not motion-compensated are moved to the instant of the exposure."""
    ahead = np.flatnonzero(scan.source[:, 0] > np.maximum(0.8 * np.abs(scan.source[:, 1]), 1.0))
    points = scan.source[ahead]
    if scan.sweep:
        points -= _displacements(points, objects.poses, objects.followed[ahead]) * _sweep_delay(points)[:, None]
    return SceneMotion(points, scan.height_m[ahead], objects.owner[ahead], objects.poses, objects.evidence)


def scene_flow_of(points: np.ndarray, poses: np.ndarray, followed: np.ndarray, searched: np.ndarray) -> SceneFlow:
    """Of (N, 3) points that each follow one of the (K, 4, 4) poses, of which the first is the static world's."""
    over_ground = np.linalg.inv(poses[0]) @ poses
    over_ground[0] = np.eye(4)
    flow, motion = (_displacements(points, each, followed) for each in (poses, over_ground))
    return SceneFlow(points, flow, motion, followed > 0, searched, poses[0])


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
