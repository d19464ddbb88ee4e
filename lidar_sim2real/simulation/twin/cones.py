"""Where a single sensor stands and points, without knowing its beams.

Each beam sweeps a cone about the sensor's axis, and noise in range leaves a point on its cone. Here `cones` are five
numbers: their common apex, and the x and y of their axis over its z.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares, minimize
from scipy.spatial import KDTree

from lidar_sim2real.simulation.twin.beams import LOWEST_SENSOR_M

BIN_DEG = 0.01
NEAREST_M = 2.5  # nearer, a beam's own offset from the apex shows
_BINS = round(180 / BIN_DEG) + 2
_PAIRS = 3000
_SHORTEST_PAIR_M = 0.05  # noise and rounding decide the direction of a shorter one
_PAIR_SCALES = (0.1, 0.03)  # of the slope between neighbours, beyond which they count as of different beams
# Distance from the middle of the points, height, and lean towards that middle: a level sensor, and one that looks down.
_STARTS = ((4.0, 4.0, 0.0), (8.0, 7.0, 0.3))
_BEARINGS = ((1, 0), (-1, 0), (0, 1), (0, -1))
_FURTHEST_M = 100.0  # from the middle of the points. From far along an axis, they are all on one cone
_SAME_APEX_M = 0.1
_WIDTHS_DEG = (0.12, 0.04)
_SURROUNDINGS_DEG = 2.0
_ON_CONE_M = 0.005


def likely_cones(frame: np.ndarray, frame_pose: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rough guesses from the (N, 3) level points of one frame. `frame_pose` is of the frame's own axes.

    A point's nearest neighbour is mostly the next of the same beam, so the sensor sees neighbours side by side.
    """
    own_axes = np.array([*frame_pose[:3, 3], *frame_pose[:2, 2] / frame_pose[2, 2]])
    middle = np.median(frame, axis=0)  # points crowd around their sensor
    if np.linalg.norm(own_axes[:3] - middle) < _FURTHEST_M:
        yield own_axes
    pairs = _neighbours(frame, rng)
    if pairs.shape[1] < len(own_axes):
        return
    ground_z_m = np.quantile(frame[:, 2], 0.1)
    tried: list[np.ndarray] = []
    for (distance_m, height_m, lean), (x, y) in product(_STARTS, _BEARINGS):
        apex = (middle[0] - distance_m * x, middle[1] - distance_m * y, ground_z_m + height_m)
        cones = _fitted_to_pairs(np.array([*apex, lean * x, lean * y]), pairs)
        is_new = all(np.linalg.norm(cones[:3] - other[:3]) > _SAME_APEX_M for other in tried)
        if is_new and cones[2] > ground_z_m + LOWEST_SENSOR_M and np.linalg.norm(cones[:3] - middle) < _FURTHEST_M:
            tried.append(cones)
            yield cones


def sharpened(cones: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The cones nearby on which each beam of the (N, 3) points has the same elevation all round."""
    points = points[np.linalg.norm(points - cones[:3], axis=1) > NEAREST_M]

    def blur(guess: np.ndarray, width_deg: float) -> float:
        counts = histogram(elevations_deg(guess, points), width_deg) + 1e-6
        around = ndimage.uniform_filter1d(counts, round(_SURROUNDINGS_DEG / BIN_DEG))
        return -float(counts @ np.log(counts / around)) / max(len(points), 1)

    for width_deg in _WIDTHS_DEG:
        simplex = cones + np.vstack([np.zeros(5), np.diag([0.5, 0.5, 0.2, 0.02, 0.02]) * width_deg])
        options = {"initial_simplex": simplex, "xatol": 2e-4, "fatol": 1e-4, "maxfev": 400}
        cones = minimize(blur, cones, (width_deg,), "Nelder-Mead", options=options).x
    return cones


def polished(cones: np.ndarray, points: np.ndarray, beams: np.ndarray) -> np.ndarray:
    """The cones that (N, 3) points lie nearest to, given each one's beam as a number from 0.

    Distances are in metres, since in angles every beam looks sharper from further away.
    """
    counts = np.maximum(np.bincount(beams), 1)

    def distances_m(guess: np.ndarray) -> np.ndarray:
        elevations = np.radians(elevations_deg(guess, points))
        offsets = elevations - (np.bincount(beams, elevations) / counts)[beams]
        return offsets * np.linalg.norm(points - guess[:3], axis=1)

    return least_squares(distances_m, cones, loss="soft_l1", f_scale=_ON_CONE_M, x_scale="jac", max_nfev=40).x


def axis_of(cones: np.ndarray) -> np.ndarray:
    axis = np.append(cones[3:], 1)
    return axis / np.linalg.norm(axis)


def elevations_deg(cones: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.degrees(np.arcsin(_unit(points - cones[:3]) @ axis_of(cones)))


def histogram(elevations: np.ndarray, width_deg: float) -> np.ndarray:
    """Points in each `BIN_DEG` of elevation from -90°, blurred to that standard deviation."""
    places = (elevations + 90) / BIN_DEG
    bins = places.astype(int)
    counts = np.bincount(bins, bins + 1 - places, _BINS) + np.bincount(bins + 1, places - bins, _BINS)
    return ndimage.gaussian_filter1d(counts, width_deg / BIN_DEG, truncate=3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...k,...k", vectors, vectors))[..., None] + 1e-9)


def _neighbours(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(2, M, 3) some of the points, and the nearest other one to each, unless that is above or below it."""
    points = np.unique(points, axis=0).astype(np.float64)  # a second echo often repeats the first
    chosen = rng.permutation(points)[: 10 * _PAIRS]
    distances_m, rows = KDTree(points).query(chosen, k=[2])
    pairs = np.stack([chosen, points[rows[:, 0].clip(max=len(points) - 1)]])
    is_level = np.abs(pairs[0, :, 2] - pairs[1, :, 2]) < distances_m[:, 0] / 2
    return pairs[:, is_level & (distances_m[:, 0] > _SHORTEST_PAIR_M)][:, :_PAIRS]


def _fitted_to_pairs(cones: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    def slopes(guess: np.ndarray) -> np.ndarray:
        first, second = _unit(pairs - guess[:3])
        return _unit(first - second) @ axis_of(guess)

    options = {"loss": "cauchy", "x_scale": (1, 1, 1, 0.1, 0.1), "max_nfev": 25, "ftol": 1e-4}
    for scale in _PAIR_SCALES:
        cones = least_squares(slopes, cones, f_scale=scale, **options).x
    return cones
