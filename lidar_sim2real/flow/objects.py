"""The rigid motion of each object in view, with the evidence that it moves at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidar_sim2real.flow.align import misfits
from lidar_sim2real.flow.clusters import fit_clusters
from lidar_sim2real.flow.ego import estimate_ego_motion
from lidar_sim2real.flow.matching import CONFIDENCE, EVIDENCE, MOVING, SLACK_M, Fit, Matching, sample
from lidar_sim2real.flow.scan import Scan
from lidar_sim2real.flow.vehicles import Vehicles, fit_vehicles
from lidar_sim2real.geometry.boxes import Boxes

BESIDE_M = 4.0
FRAGMENT_GAP_M = 2.5
LEAST_CONFIDENCE = 0.05  # below it, a motion isn't even offered to the network
MAX_POSES = 256


@dataclass(frozen=True, eq=False)
class ObjectMotions:
    poses: np.ndarray  # (K, 4, 4) the first scan's axes to the second's, if the object moves; the ego motion is first
    evidence: np.ndarray  # (K, len(EVIDENCE)), each of order one
    owner: np.ndarray  # (N,) for each point of the first `Scan`'s source, its pose

    @classmethod
    def none(cls, point_count: int) -> Self:
        """Nothing moves, not even the sensor."""
        return cls(np.eye(4)[None], np.zeros((1, len(EVIDENCE)), np.float32), np.zeros(point_count, np.int32))

    @property
    def followed(self) -> np.ndarray:
        """(N,) each point's pose if its object is taken to move, and otherwise 0."""
        return np.where(self.evidence[self.owner, CONFIDENCE] > MOVING, self.owner, 0)


def is_searched(points: np.ndarray, all_round: bool) -> np.ndarray:
    """(N,) whether movers are looked for there: ahead, with some room for those that reach into the camera's view."""
    return (points[:, 0] > np.abs(points[:, 1]) - BESIDE_M) | all_round


def estimate_object_motions(first: Scan, second: Scan, detections: Boxes, all_round: bool = False) -> ObjectMotions:
    """`detections` are the road users that are known in the first scan. Its other points are matched as clusters."""
    vehicles = Vehicles.among(detections, first)
    matching = Matching.of(first, second, estimate_ego_motion(first, second, vehicles.owners >= 0))
    vehicle_fits = fit_vehicles(matching, vehicles)
    remaining = (first.clusters >= 0) & is_searched(first.points, all_round)
    for fit in vehicle_fits:
        remaining[fit.rows] = False
    fits = vehicle_fits + fit_clusters(matching, np.flatnonzero(remaining))

    offered = sorted((fit for fit in fits if fit.confidence > LEAST_CONFIDENCE), key=lambda fit: -len(fit.rows))
    offered = offered[: MAX_POSES - 1]
    poses = np.array([matching.ego, *(fit.pose for fit in offered)])
    evidence = np.array([(0.0,) * len(EVIDENCE), *(fit.evidence for fit in offered)], np.float32)
    # A last entry stands in for points without a voxel, or without a box.
    voxel_owner = np.zeros(len(first.points) + 1, np.int32)
    box_owner = np.zeros(len(vehicles.boxes) + 1, np.int32)
    for index, fit in enumerate(offered, 1):
        voxel_owner[fit.rows] = index
    for fit in vehicle_fits:
        box_owner[vehicles.owners[fit.rows[0]]] = voxel_owner[fit.rows[0]]
    _adopt_fragments(matching, fits, len(vehicle_fits), poses, voxel_owner)
    return ObjectMotions(poses, evidence, np.maximum(voxel_owner[first.voxel], box_owner[vehicles.tyre_owners]))


def _adopt_fragments(matching: Matching, fits: list[Fit], vehicles: int, poses: np.ndarray, owner: np.ndarray) -> None:
    """A roof, a seat or a side seen edge-on is often cut off from its vehicle, and too plain to match alone.

    The first so many fits are whole `vehicles`. `owner` is changed.
    """
    if not fits:
        return
    first = matching.first
    clusters = [fit.rows for fit in fits]
    sizes = np.array([len(rows) for rows in clusters])
    centres = np.add.reduceat(first.points[np.concatenate(clusters), :3], np.cumsum(sizes) - sizes) / sizes[:, None]
    is_loose = np.arange(len(fits)) >= vehicles
    settled = np.zeros(len(clusters), bool)
    for index in np.argsort(-sizes):
        mover = owner[clusters[index][0]]
        if settled[index] or not mover or fits[index].confidence <= MOVING:
            continue
        settled[index] = True
        body = first.points[clusters[index], :3]
        margin = np.array([FRAGMENT_GAP_M * (2 if len(body) > 100 else 1), 0.6, 1.0])
        beside = ((centres > body.min(axis=0) - margin) & (centres < body.max(axis=0) + margin)).all(axis=1)
        for fragment in np.flatnonzero(beside & ~settled & is_loose & (sizes < sizes[index])):
            rows = clusters[fragment]
            points = sample(first.points[rows], 40)
            adopted_misfit, static_misfit, own_misfit = (
                misfits(matching.second, points, poses[pose], SLACK_M)[0].mean() for pose in (mover, 0, owner[rows[0]])
            )
            if adopted_misfit < static_misfit + 0.03 and adopted_misfit < own_misfit + 0.2:
                owner[rows] = mover
                settled[fragment] = True
