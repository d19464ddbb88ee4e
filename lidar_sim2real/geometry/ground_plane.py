"""The plane of the ground in a cloud of any orientation, by RANSAC."""

from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.poses import make_pose, tilt_deg, transform_points

MAX_TILT_DEG = 45
_STEEPEST_DEG = MAX_TILT_DEG + 5  # the ground's own slope adds to the sensor's tilt
_FITTED_POINTS = 2000
_HYPOTHESES = 500
_SHORTLIST = 25
_SCREENING_POINTS = 200
_INLIER_M = 0.15
_REFINEMENT_BANDS_M = (0.4, 0.25, 0.15)
_BURIED_M = 0.6  # a point further under a plane speaks against its being the ground
_LOFTY_M = 8.0  # and so does one further above it: streets are wider than they are tall
_LOFTY_WEIGHT = 0.25
_COLUMN_WIDTH_M = 1.0
_OBJECT_HEIGHTS_M = (0.3, 2.0)


@dataclass(frozen=True, eq=False)
class Plane:
    normal: np.ndarray  # (3,) of length 1, towards the side where the scene is
    offset_m: float  # the origin's height above the plane
    support: float  # the share of the points that speak for its being the ground, less those against

    @property
    def tilt_deg(self) -> float:
        """Between the normal and +z."""
        return tilt_deg(self.normal)

    @property
    def is_steep(self) -> bool:
        return self.tilt_deg > _STEEPEST_DEG

    @property
    def rotation(self) -> np.ndarray:
        """The 4×4 roll and pitch that make the plane level."""
        x, y, z = self.normal
        return make_pose(pitch=-np.arctan2(x, np.hypot(y, z)), roll=np.arctan2(y, z))

    def scene_height_m(self, points: np.ndarray) -> float:
        """The median height of those (N, 3) points that are above the plane. Walls have more than ground."""
        heights = np.einsum("nk,k->n", points, self.normal) + self.offset_m
        raised = heights[heights > _OBJECT_HEIGHTS_M[0]]
        return float(np.median(raised)) if len(raised) else 0.0

    def is_open(self, points: np.ndarray) -> bool:
        """Whether the plane is mostly bare, as ground is, and not a slice through the things in (N, 3) `points`."""
        x, y, z = transform_points(points, self.rotation).T
        distances = np.abs(z + self.offset_m)
        columns = np.floor(x / _COLUMN_WIDTH_M) * 2**16 + np.floor(y / _COLUMN_WIDTH_M)
        covered = np.unique(columns[(distances > _OBJECT_HEIGHTS_M[0]) & (distances < _OBJECT_HEIGHTS_M[1])])
        inliers = columns[distances < _INLIER_M]
        bare = inliers[~np.isin(inliers, covered)]
        return len(bare) > len(inliers) / 2 or len(np.unique(bare)) > len(covered)


def find_ground_planes(points: np.ndarray) -> tuple[Plane, Plane]:
    """The likeliest ground within `MAX_TILT_DEG` of level, and the likeliest beyond that.

    `points` are (N, 3), in metres and in random order. If nothing in them is near level, both planes may be steep.
    """
    points = points[:_FITTED_POINTS]
    middle = np.median(points[:_SCREENING_POINTS], axis=0)
    centred = np.column_stack([points - middle, np.ones(len(points))]).astype(np.float32)
    planes = _hypotheses(centred[:, :3])
    screened = _support(planes, centred[:_SCREENING_POINTS])
    upright = planes[:, 2] >= np.cos(np.radians(_STEEPEST_DEG))
    found = []
    for group in (upright, ~upright):
        shortlist = planes[group][np.argsort(-screened[group])[:_SHORTLIST]]
        best = _refined(shortlist[_support(shortlist, centred).argmax()], centred)
        support = float(_support(best[None], centred)[0])
        found.append(Plane(best[:3], float(best[3] - best[:3] @ middle), support))
    return found[0], found[1]


def _hypotheses(points: np.ndarray) -> np.ndarray:
    """(M, 4) planes through three points each, facing both ways, and level ones through single points."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, _HYPOTHESES))]
    normals = np.cross(b - a, c - a)
    normals[: _HYPOTHESES // 10] = (0, 0, 1)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    planes = np.column_stack([normals, -(normals * a).sum(axis=1)]) / np.maximum(lengths, 1e-9)
    planes = planes[lengths[:, 0] > 1e-3]
    return np.vstack([planes, -planes])


def _support(planes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(M,) for (M, 4) planes, from (N, 4) homogeneous points."""
    # A matrix product of this size would wake BLAS's threads, which then spin on cores that other frames need.
    heights = np.einsum("mk,kn->mn", planes, np.ascontiguousarray(points.T))

    def share(mask: np.ndarray) -> np.ndarray:
        return mask.sum(axis=1, dtype=np.int32) / heights.shape[1]

    return share(np.abs(heights) < _INLIER_M) - share(heights < -_BURIED_M) - _LOFTY_WEIGHT * share(heights > _LOFTY_M)


def _refined(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Least squares on the (N, 4) homogeneous points near the plane, in narrowing bands."""
    for band_m in _REFINEMENT_BANDS_M:
        near = points[np.abs(points @ plane) < band_m, :3].astype(np.float64)
        if len(near) < 3:
            break
        centroid = near.mean(axis=0)
        normal = np.linalg.eigh((near - centroid).T @ (near - centroid))[1][:, 0]
        normal *= np.copysign(1, normal @ plane[:3])
        plane = np.append(normal, -normal @ centroid)
    return plane
