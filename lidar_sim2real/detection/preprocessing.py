"""The work on a frame that needs no weights, and so can be done in a loader's workers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.detection.batch import PreparedFrame
from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.encoders import Encoder
from lidar_sim2real.detection.sight_lines import planar_scan
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.ground import HeightField, estimate_ground
from lidar_sim2real.jit import kernel


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Get one from `Network.preprocessor()`."""

    spec: NetworkSpec
    encoder: Encoder
    tile: int  # the grid's corner and sides are multiples of this many cells

    def __call__(
        self,
        points: np.ndarray,
        boxes: Boxes | None = None,
        disturb: Callable[[HeightField], HeightField] | None = None,
    ) -> PreparedFrame:
        """From (N, 3 or more) points in level axes. Training may `disturb` the estimate of the ground.

        Labels without a volume, of other classes or outside the model's area are left out.
        """
        model = self.spec.model
        columns = 3 + model.extra_channels
        if points.shape[1] < columns:
            raise InputError(
                f"This detector reads {columns} values a point (x, y, z and {model.extra_channels} more, "
                f"intensity first), and the frame has {points.shape[1]}."
            )
        usable = np.empty((len(points), columns), np.float32)
        points = usable[: _copy_usable(np.ascontiguousarray(points, np.float32), float(model.reach_m), usable)]
        if model.area_m:
            points = points.compress(model.covers(points), axis=0)
        ground = estimate_ground(points, model.cautious_ground)
        if disturb:
            ground = disturb(ground)
        tile_m = self.tile * model.cell_m
        origin = np.array(model.area_m[:2]) if model.area_m else np.floor(np.array(ground.origin) / tile_m) * tile_m
        cells, features = self.encoder.voxelise(points, ground, origin)
        if model.area_m:
            sides = [math.ceil(round(tiles, 9)) * self.tile for tiles in (model.area_m[2:] - origin) / tile_m]
        else:
            sides = [(int(axis.max(initial=0)) // self.tile + 1) * self.tile for axis in cells.T[:2]]
        shape = (*sides, self.encoder.layers) if self.encoder.layers else tuple(sides)
        labels, classes = self._labels(Boxes.of() if boxes is None else boxes)
        scan = planar_scan(points, ground)
        return PreparedFrame(points, ground, origin, shape, cells, features, labels, classes, scan)

    def _labels(self, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
        has_volume = (boxes.values[:, 3:6] > 0).all(axis=1)
        known = boxes[np.isin(boxes.names, self.spec.classes) & has_volume & self.spec.model.covers(boxes.values)]
        return known.values, np.array([self.spec.classes.index(name) for name in known.names], np.int64)


@kernel
def _copy_usable(points: np.ndarray, reach_m: float, kept: np.ndarray) -> int:
    """Copy and count the first columns of the points within reach. Extra values that aren't finite become 0."""
    count = 0
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        # NaN fails these tests, and some sensors store a missing return as the origin.
        if abs(x) < reach_m and abs(y) < reach_m and abs(z) < reach_m and (x != 0 or y != 0 or z != 0):
            kept[count, 0], kept[count, 1], kept[count, 2] = x, y, z
            for column in range(3, kept.shape[1]):
                kept[count, column] = points[row, column] if np.isfinite(points[row, column]) else 0
            count += 1
    return count
