"""The same frame mirrored, turned and scaled about its origin."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.poses import make_pose


class View(NamedTuple):
    mirror: bool = False  # in y, before turning
    turn: float = 0.0
    scale: float = 1.0

    def _matrix(self) -> np.ndarray:
        return (make_pose(yaw=self.turn)[:3, :3] * (1, -1 if self.mirror else 1, 1) * self.scale).T

    def points(self, points: np.ndarray) -> np.ndarray:
        """(N, 3 or more) points in this view. Channels after x, y and z are kept."""
        if self == View():
            return points
        with np.errstate(invalid="ignore"):  # infinite points turn into NaN, and are dropped all the same
            moved = points[:, :3] @ self._matrix().astype(np.float32)
        return np.hstack([moved, points[:, 3:]]) if points.shape[1] > 3 else moved

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 7) boxes in this view."""
        headings = boxes[:, 6] * (-1 if self.mirror else 1) + self.turn
        return np.column_stack([boxes[:, :3] @ self._matrix(), boxes[:, 3:6] * self.scale, headings])

    def inverse(self) -> "View":
        return View(self.mirror, self.turn if self.mirror else -self.turn, 1 / self.scale)
