"""What stands still at a fixed site, told from how often each place is occupied. It needs no labels and no rig."""

from enum import IntEnum
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.twin.site_frames import SiteFrames
from lidar_sim2real.simulation.twin.stationary import HEAD_HEIGHT_M, TRAFFIC_HEIGHT_M, VOXEL_M, road_user_sized
from lidar_sim2real.simulation.twin.terrain import CLEARANCE_M, fit_ground

_MAST_RADIUS_M = 0.55
_BARE_CELL_M = 0.5
# A voxel lasts if it is hit in this share of the frames, or it or a neighbour in that share.
_OWN_SHARE = 0.55
_NEAR_SHARE = 0.8
_BITS = 16  # for each axis of a voxel's key
_AROUND = np.array([(i << 2 * _BITS) + (j << _BITS) + k for i, j, k in product((-1, 0, 1), repeat=3)])


class PointClass(IntEnum):
    GROUND = 0
    STRUCTURE = 1
    STILL = 2  # nearly always there, but of a road user's size: a parked or queued car, someone standing, or a bin
    TRANSIENT = 3


class Background:
    def __init__(self, site: SiteFrames, masts: ArrayLike = ()) -> None:
        """`masts` are the x and y of any sensors known to stand here, whose tripods have a person's size."""
        self.bounds_m = site.bounds_m
        self.ground = fit_ground(site)
        raised = [points[points[:, 2] > CLEARANCE_M] for points in map(self.above_ground, site.frames)]
        keys, own, near = _occupancy([_keys(points, VOXEL_M) for points in raised])

        def is_fleeting(index: int) -> bool:
            repeated = _look_up(keys, own, _keys(raised[index], VOXEL_M)) > _OWN_SHARE
            return len(repeated) > 0.2 * len(site.frames[index]) and repeated.mean() < 0.04

        if is_fleeting(0) and is_fleeting(len(raised) // 2):  # one odd frame is not enough
            raise InputError(
                "These frames are not of one fixed site: much stands above the ground, and next to none of it stays "
                "in place. Give frames from sensors that don't move, all from one set-up."
            )
        centres = _centres(keys)
        # Leaves sway and are hit by chance, so overhead a larger place has to be occupied, but more reliably.
        coarse_keys, _, coarse_near = _occupancy([_keys(p[p[:, 2] > HEAD_HEIGHT_M], 2 * VOXEL_M) for p in raised])
        canopy = _look_up(coarse_keys, coarse_near, _keys(centres, 2 * VOXEL_M)) > _NEAR_SHARE
        lasting = ((own > _OWN_SHARE) | (near > _NEAR_SHARE) | canopy) & ~self._seen_bare(site, centres)
        lasting |= centres[:, 2] > TRAFFIC_HEIGHT_M
        still = road_user_sized(centres[lasting], near[lasting], centres[near > 0.3])
        still &= KDTree(np.reshape(masts, (-1, 2))).query(centres[lasting, :2])[0] > _MAST_RADIUS_M
        self._keys = keys[lasting]
        self._classes = np.where(still, PointClass.STILL, PointClass.STRUCTURE).astype(np.uint8)
        # Noise puts some of a surface's points in the voxels beside it.
        self._fringe = np.sort((self._keys[~still, None] + _AROUND).ravel())
        self._fringe = self._fringe[np.diff(self._fringe, prepend=-1) > 0]

    def _seen_bare(self, site: SiteFrames, places: np.ndarray) -> np.ndarray:
        """Where some frames show open ground with nothing on it. That tells a busy stop line from a hidden wall."""
        low, high = np.reshape(self.bounds_m, (2, 3))[:, :2]

        def cells(points: np.ndarray) -> tuple[np.ndarray, ...]:
            return tuple(((points[:, :2] - low) / _BARE_CELL_M + 1).astype(int).T)

        count = np.zeros(((high - low) / _BARE_CELL_M + 3).astype(int), int)
        for points in map(self.above_ground, site.frames):
            ground, covered = np.zeros((2, *count.shape), bool)
            ground[cells(points[points[:, 2] <= CLEARANCE_M])] = True
            covered[cells(points[(points[:, 2] > CLEARANCE_M) & (points[:, 2] < TRAFFIC_HEIGHT_M)])] = True
            count += ndimage.maximum_filter(ground, 3) & ~ndimage.maximum_filter(covered, 3)
        return count[cells(places)] > 0.05 * len(site.frames)

    def above_ground(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) x, y and the height above the ground, of points in the site's level axes."""
        flattened = points[:, :3].copy()
        flattened[:, 2] -= self.ground.at(points)
        return flattened

    def classify(self, points: np.ndarray, fringe: bool = True) -> np.ndarray:
        """(N,) the `PointClass` of each level point within the bounds. With `fringe`, what touches structure is too."""
        flattened = self.above_ground(points)
        raised = flattened[:, 2] > CLEARANCE_M
        keys = _keys(flattened[raised], VOXEL_M)
        found = _look_up(self._keys, self._classes, keys)
        if fringe:
            found[(found == 0) & _look_up(self._fringe, np.ones(len(self._fringe), bool), keys)] = PointClass.STRUCTURE
        found[flattened[raised, 2] > TRAFFIC_HEIGHT_M] = PointClass.STRUCTURE
        classes = np.zeros(len(points), np.uint8)
        classes[raised] = np.where(found, found, PointClass.TRANSIENT)
        return classes


def _keys(flattened: np.ndarray, voxel_m: float) -> np.ndarray:
    i, j, k = np.floor(flattened / voxel_m).astype(np.int64).T
    return (i << 2 * _BITS) + (j << _BITS) + k


def _centres(keys: np.ndarray) -> np.ndarray:
    half = 1 << _BITS - 1
    shifted = keys + (half << _BITS) + half
    cells = np.stack([shifted >> 2 * _BITS, (shifted >> _BITS) % (2 * half) - half, shifted % (2 * half) - half], 1)
    return (cells + 0.5) * VOXEL_M


def _look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Zero where a key is missing."""
    if not len(keys):
        return np.zeros(len(wanted), values.dtype)
    rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return values[rows] * (keys[rows] == wanted)


def _occupancy(frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every voxel that is ever hit, the share of frames that hit it, and the share that hit it or a neighbour."""
    frames = [np.unique(keys) for keys in frames]
    keys = np.unique(np.concatenate(frames))
    own, near = np.zeros((2, len(keys)), np.uint64)  # one bit for each frame
    for bit, frame in enumerate(frames):
        own[np.searchsorted(keys, frame)] |= np.uint64(1 << bit)
    for step in _AROUND:
        near |= _look_up(keys, own, keys + step)
    return keys, np.bitwise_count(own) / len(frames), np.bitwise_count(near) / len(frames)
