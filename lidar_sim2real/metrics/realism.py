"""UrbanTwin's four distances between synthetic and real points, with the organisers' sampling."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

from lidar_sim2real.metrics.transport import wasserstein_distance

DISTANCES = ("CD", "MMD", "EMD", "FPD")
SAMPLE_POINTS = 10_000
BANDWIDTH_POINTS = 1_000
SAMPLING_SEED = 1234
_MAX_SERIES_TERMS = 100_000


def realism_distances(synthetic: np.ndarray, real: np.ndarray) -> dict[str, float]:
    """From each side's joined (N, 3) float32 points, whose order matters. Infinite if a side has none."""
    if not len(synthetic) or not len(real):
        return dict.fromkeys(DISTANCES, math.inf)
    random = np.random.default_rng(SAMPLING_SEED)
    samples = [side[random.choice(len(side), SAMPLE_POINTS, len(side) < SAMPLE_POINTS)] for side in (synthetic, real)]
    pooled = np.concatenate([sample[random.choice(SAMPLE_POINTS, BANDWIDTH_POINTS, False)] for sample in samples])
    first, second = samples
    return {
        "CD": chamfer_distance(first, second),
        "MMD": squared_mmd(first, second, median_gamma(pooled)),
        "EMD": math.sqrt(wasserstein_distance(first, second)),
        "FPD": squared_frechet_distance(first, second),
    }


def chamfer_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Mean squared distance to the nearest neighbour, summed over both directions."""
    pairs = ((first, second), (second, first))
    return float(sum(np.mean(KDTree(targets).query(points)[0] ** 2) for points, targets in pairs))


def squared_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    shift = first.mean(axis=0) - second.mean(axis=0)  # in the points' own float32, like the organisers
    one, other = np.cov(first.T), np.cov(second.T)
    root_trace = np.sqrt(np.linalg.eigvals(one @ other).real.clip(0)).sum()
    return float(shift @ shift + np.trace(one + other) - 2 * root_trace)


def median_gamma(points: np.ndarray) -> float:
    squared = pdist(points, "sqeuclidean")
    positive = squared[squared > 0]
    return float(0.5 / np.median(positive, overwrite_input=True)) if len(positive) else 1.0


def squared_mmd(first: np.ndarray, second: np.ndarray, gamma: float) -> float:
    """The unbiased estimate under the kernel exp(-γd²)."""
    pooled = np.concatenate([first, second]).astype(np.float64)
    scaled = (pooled - (pooled.min(axis=0) + pooled.max(axis=0)) / 2) * math.sqrt(2 * gamma)
    x, y = np.split(scaled, [len(first)])
    terms = [_series_terms(reach) for reach in np.abs(scaled).max(axis=0)]
    if math.prod(terms) <= _MAX_SERIES_TERMS:
        of_x, of_y = _feature_sum(x, terms), _feature_sum(y, terms)
        xx, yy, xy = np.sum(of_x**2), np.sum(of_y**2), np.sum(of_x * of_y)
    else:  # a tight cluster with far outliers
        xx, yy, xy = (sum(_kernel_sums(*pair)) for pair in ((x, x), (y, y), (x, y)))
    n, m = len(x), len(y)
    return float((xx - n) / (n * (n - 1)) + (yy - m) / (m * (m - 1)) - 2 * xy / (n * m))


def _series_terms(reach: float) -> int:
    """Enough that what is left out, the tail of a Poisson distribution of mean reach², is below 1e-16."""
    return math.ceil(reach**2 + 9 * reach + 12)


def _feature_sum(points: np.ndarray, terms: list[int]) -> np.ndarray:
    """Per axis, exp(-(a-b)²/2) = Σ fₙ(a) fₙ(b) with fₙ(a) = exp(-a²/2) aⁿ/√n!, so no pair need be visited."""
    x, y, z = (
        np.cumprod(np.vstack([np.exp(-(axis**2) / 2), axis / np.sqrt(np.arange(1, count))[:, None]]), axis=0)
        for axis, count in zip(points.T, terms, strict=True)
    )
    return np.ravel([np.einsum("in,jn->ij", x * row, y) for row in z])  # BLAS's threads stall on a busy machine


def _kernel_sums(first: np.ndarray, second: np.ndarray) -> Iterator[float]:
    for start in range(0, len(first), 64):
        yield np.exp(np.maximum(-0.5 * cdist(first[start : start + 64], second, "sqeuclidean"), -700)).sum()
