"""A pinhole camera beside a LiDAR. Pixel centres lie at whole coordinates."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    matrix: np.ndarray  # 3×4, from the LiDAR's frame to (u, v, 1) × depth in metres
    width: int
    height: int

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., 2) pixels and (...) depths. Pixels mean nothing where the depth is not positive."""
        scaled = points[..., :3] @ self.matrix[:, :3].T + self.matrix[:, 3]
        return scaled[..., :2] / np.maximum(scaled[..., 2:], 1e-3), scaled[..., 2]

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
