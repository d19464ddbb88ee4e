"""The ground of a fixed site, from many of its frames."""

import numpy as np
from scipy import ndimage

from lidar_sim2real.geometry.ground import HeightField, estimate_ground, fill_gaps
from lidar_sim2real.simulation.twin.site_frames import SiteFrames

CLEARANCE_M = 0.25  # anything lower counts as ground
_GROUND_CELL_M = 0.5
_MOST_GROUND_CELLS = 220  # along a side


def fit_ground(site: SiteFrames) -> HeightField:
    """Each frame's own rough estimate, pooled, and then drawn onto the points of open ground."""
    low, high = np.reshape(site.bounds_m, (2, 3))[:, :2]
    cell_m = max(_GROUND_CELL_M, float((high - low).max()) / _MOST_GROUND_CELLS)
    shape = tuple(np.ceil((high - low) / cell_m).astype(int) + 2)
    nodes = np.indices(shape).reshape(2, -1).T * cell_m + low
    # Traffic can only raise a frame's estimate.
    heights = np.quantile([estimate_ground(points).at(nodes) for points in site.frames], 0.35, axis=0).reshape(shape)
    for below_m, above_m in ((0.3, CLEARANCE_M), (0.12, 0.12)):
        ground = HeightField((low[0], low[1]), cell_m, ndimage.gaussian_filter(heights, 0.7, mode="nearest"))
        total, count = np.zeros((2, len(nodes)))
        for points in site.frames:
            offsets = points[:, 2] - ground.at(points)
            cells = ((points[:, 0] - low[0]) / cell_m + 0.5).astype(int) * shape[1]
            cells += ((points[:, 1] - low[1]) / cell_m + 0.5).astype(int)
            covered = np.zeros(len(nodes), bool)
            covered[cells[(offsets > CLEARANCE_M) & (offsets < 1.5)]] = True
            bare = (offsets > -below_m) & (offsets < above_m) & ~covered[cells]
            total += np.bincount(cells[bare], offsets[bare], len(nodes))
            count += np.bincount(cells[bare], minlength=len(nodes))
        weight = np.minimum(count, 8)
        heights = ground.heights + fill_gaps(
            (total / np.maximum(count, 1) * weight).reshape(shape), weight.reshape(shape)
        )
    # Sensors disagree by centimetres, which grazing rays would turn into ragged rings. A median keeps the kerbs.
    heights = ndimage.gaussian_filter(ndimage.median_filter(heights, 5, mode="nearest"), 0.6, mode="nearest")
    return HeightField((float(low[0]), float(low[1])), cell_m, heights)
