"""Writing KITTI's object layout for a LiDAR that has no camera: a made-up one sits in it, and looks along its x."""

import numpy as np

from lidar_sim2real.formats.kitti import USUAL_IMAGE_SIZE
from lidar_sim2real.geometry.boxes import Boxes, box_corners, wrap_angle
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.geometry.projection import Camera

_FOCAL_PX = 720.0
_WIDTH, _HEIGHT = USUAL_IMAGE_SIZE
_VELO_TO_CAMERA = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
_CAMERA_TO_IMAGE = np.array([[_FOCAL_PX, 0, _WIDTH / 2, 0], [0, _FOCAL_PX, _HEIGHT / 2, 0], [0, 0, 1, 0]])
_CAMERA = Camera(_CAMERA_TO_IMAGE @ _VELO_TO_CAMERA, _WIDTH, _HEIGHT)
_TYPE_OF_KIND = {
    "car": "Car",
    **dict.fromkeys(["small_van", "van"], "Van"),
    **dict.fromkeys(["truck", "bus"], "Truck"),
    "person": "Pedestrian",
    **dict.fromkeys(["bicycle", "motorcycle"], "Cyclist"),
}


def calibration_bytes() -> bytes:
    """The lines are in KITTI's order, since tools read them by position."""
    matrices = {
        **{f"P{camera}": _CAMERA_TO_IMAGE for camera in range(4)},
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": _VELO_TO_CAMERA[:3],
        "Tr_imu_to_velo": np.eye(4)[:3],
    }
    lines = (f"{name}: {' '.join(f'{value:.6e}' for value in matrix.flat)}\n" for name, matrix in matrices.items())
    return "".join(lines).encode()


def label_bytes(boxes: Boxes) -> bytes:
    """Objects all round the sensor, in KITTI's types. Those outside the image have a truncation of 1."""
    length, width, height, heading = boxes.values[:, 3:].T
    x, y, z = transform_points(boxes.values, _VELO_TO_CAMERA).T
    rotation = wrap_angle(-heading - np.pi / 2)
    alpha = wrap_angle(rotation - np.arctan2(x, z))
    rectangles, truncations = _image_boxes(boxes.values)
    table = np.column_stack([alpha, rectangles, height, width, length, x, y + height / 2, z, rotation])
    lines = (
        f"{_TYPE_OF_KIND.get(kind, 'Misc')} {truncation:.2f} 0 {' '.join(f'{value:.4f}' for value in row)}\n"
        for kind, truncation, row in zip(boxes.kinds.tolist(), truncations, table, strict=True)
    )
    return "".join(lines).encode()


def _image_boxes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) left, top, right and bottom within the image, and (N,) the share of each that lies outside it."""
    pixels, depths = _CAMERA.project(box_corners(values))
    whole = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
    inside = whole.clip(0, [_WIDTH - 1, _HEIGHT - 1] * 2) * (depths > 0).all(axis=1, keepdims=True)
    whole_area, inside_area = (np.prod(box[:, 2:] - box[:, :2], axis=1) for box in (whole, inside))
    return inside, 1 - inside_area / np.maximum(whole_area, 1e-9)
