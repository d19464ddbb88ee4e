"""A pinhole camera beside a LiDAR. Pixel centres lie at whole coordinates."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lidar_sim2real.geometry.boxes import box_corners

_NEAREST_M = 0.1
_CORNER_PAIRS = np.array(list(combinations(range(8), 2))).T


@dataclass(frozen=True, eq=False)
class Camera:
    matrix: np.ndarray  # 3×4, from the LiDAR's frame to (u, v, 1) × depth in metres
    width: int
    height: int

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., 2) pixels and (...) depths. Pixels mean nothing where the depth is not positive."""
        scaled = points[..., :3] @ self.matrix[:, :3].T + self.matrix[:, 3]
        return scaled[..., :2] / np.maximum(scaled[..., 2:], 1e-3), scaled[..., 2]

    def image_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) left, top, right, bottom around what the image shows of (N, 7) boxes. Zeros where that is nothing."""
        corners = box_corners(boxes)
        # A box that reaches behind the camera is cut off where the lines between its corners come too near.
        first, second = corners[:, _CORNER_PAIRS[0]], corners[:, _CORNER_PAIRS[1]]
        margins = self.project(corners)[1] - _NEAREST_M
        before, after = margins[:, _CORNER_PAIRS[0]], margins[:, _CORNER_PAIRS[1]]
        crosses = before * after < 0
        cuts = first + (second - first) * (before / np.where(crosses, before - after, 1))[..., None]
        pixels = self.project(np.hstack([corners, cuts]))[0]
        seen = np.hstack([margins >= 0, crosses])[..., None]
        last_pixel = (self.width - 1, self.height - 1)
        low = pixels.min(axis=1, where=seen, initial=np.inf).clip(0, last_pixel)
        high = pixels.max(axis=1, where=seen, initial=-np.inf).clip(0, last_pixel)
        return np.hstack([low, high]) * (high > low).all(axis=1, keepdims=True)

    @property
    def centre(self) -> np.ndarray:
        """(3,) the optical centre, in the LiDAR's frame."""
        return np.linalg.solve(self.matrix[:, :3], -self.matrix[:, 3])

    def pixels(self) -> np.ndarray:
        """(height, width, 2): each pixel's own u and v."""
        return np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1).astype(np.float64)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 3) steps from the centre that gain one metre of depth."""
        inverse = np.linalg.inv(self.matrix[:, :3])
        return pixels @ inverse[:, :2].T + inverse[:, 2]

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """(...) whether each of the (..., 2) pixels is in the image."""
        u, v = pixels[..., 0] + 0.5, pixels[..., 1] + 0.5
        return (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height)

    def cropped(self, left: float, top: float, width: int, height: int) -> "Camera":
        return Camera(np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ self.matrix, width, height)

    def shrunk(self, factor: int) -> "Camera":
        """The camera whose pixels are blocks of `factor` × `factor` of these, rounding the size up."""
        shift = (1 / factor - 1) / 2
        scale = np.array([[1 / factor, 0, shift], [0, 1 / factor, shift], [0, 0, 1]])
        return Camera(scale @ self.matrix, -(-self.width // factor), -(-self.height // factor))
