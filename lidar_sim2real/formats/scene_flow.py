"""Each point's motion from one scan to the next, and its PCD file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidar_sim2real.formats.pcd_writing import pcd_of_fields


@dataclass(frozen=True, eq=False)
class SceneFlow:
    """Lengths are float32 metres, over one scan period. They are NaN for a point that has no usable position."""

    points: np.ndarray  # (N, 3) the first scan's, in its sensor's axes
    flow: np.ndarray  # (N, 3) added to a point, it gives its place in the second scan's axes
    motion: np.ndarray  # (N, 3) how far it goes over the ground, along the first scan's axes; 0 unless it moves
    moving: np.ndarray  # (N,) bool
    searched: np.ndarray  # (N,) bool: whether movers were looked for there. Other points are taken to stand still
    static_pose: np.ndarray  # (4, 4), which takes what stands still from the first scan's axes to the second's

    def spread(self, kept: np.ndarray) -> Self:
        """With a row for each entry of the mask `kept`, where these points are the true ones."""

        def padded(values: np.ndarray) -> np.ndarray:
            rows = np.full((len(kept), *values.shape[1:]), np.nan if values.ndim > 1 else False, values.dtype)
            rows[kept] = values
            return rows

        columns = self.points, self.flow, self.motion, self.moving, self.searched
        return self if kept.all() else type(self)(*map(padded, columns), self.static_pose)  # type: ignore[call-arg]


def encode_scene_flow(scene: SceneFlow) -> bytes:
    """A binary PCD with the fields x, y, z, flow_x to flow_z, motion_x to motion_z, moving and searched."""
    vectors = {"": scene.points, "flow_": scene.flow, "motion_": scene.motion}
    fields = {prefix + axis: values[:, k] for prefix, values in vectors.items() for k, axis in enumerate("xyz")}
    return pcd_of_fields(fields | {"moving": scene.moving.view(np.uint8), "searched": scene.searched.view(np.uint8)})
