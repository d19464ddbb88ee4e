"""Which label, if any, each site should predict."""

import math

import numpy as np

from lidar_sim2real.jit import kernel


@kernel
def owners_of(sites: np.ndarray, labels: np.ndarray, margin_m: float) -> np.ndarray:
    """For each site, the label whose footprint it lies deepest in, give or take the margin, or -1."""
    owners, depths = np.full(len(sites), -1), np.ones(len(sites))
    for label in range(len(labels)):
        x, y, _, length, width, _, heading = labels[label]
        cos, sin = math.cos(heading), math.sin(heading)
        along, across = 1 / (length / 2 + margin_m), 1 / (width / 2 + margin_m)
        for site in range(len(sites)):
            dx, dy = sites[site, 0] - x, sites[site, 1] - y
            depth = max(abs(dx * cos + dy * sin) * along, abs(dy * cos - dx * sin) * across)
            if depth < depths[site]:
                owners[site], depths[site] = label, depth
    return owners


def voting_targets(sites: np.ndarray, labels: np.ndarray, stride_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Every site on an object predicts it. Gives the owners, and weights that stop lorries outvoting people."""
    owners = owners_of(sites, labels, stride_m * 0.55)
    return owners, np.where(owners >= 0, 2 * np.bincount(owners + 1, minlength=1)[owners + 1] ** -0.6, 1)


def centre_targets(sites: np.ndarray, labels: np.ndarray, stride_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Only the site at an object's centre predicts it, and those near it are hardly punished for trying."""
    owners, weights = np.full(len(sites), -1), np.ones(len(sites))
    for index, label in enumerate(labels):
        squares = np.square(sites[:, :2] - label[:2]).sum(axis=1)
        spread = max(stride_m * 0.8, math.sqrt(label[3] * label[4]) / 4)
        weights = np.minimum(weights, (1 - np.exp(-squares / (2 * spread**2))) ** 4)
        if squares.min() < stride_m**2:
            owners[squares.argmin()] = index
    return owners, np.where(owners >= 0, 1, weights)
