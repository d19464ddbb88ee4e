"""KITTI's calibration in its raw, object and tracking layouts."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import read_text

RAW_CALIBRATION_FILES = ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt")
USUAL_IMAGE_SIZE = (1242, 375)
_ALIGNED_RAD = np.radians(2)


@dataclass(frozen=True, eq=False)
class KittiCalibration:
    velo_to_camera: np.ndarray  # 4×4, into the rectified frame that labels are given in
    camera_to_image: np.ndarray  # 3×4, of the left colour camera
    imu_to_velo: np.ndarray | None = None  # 4×4
    image_size: tuple[int, int] | None = None  # width, height; only the raw layout states it

    @property
    def velo_to_image(self) -> np.ndarray:
        return self.camera_to_image @ self.velo_to_camera

    @property
    def is_upright_camera(self) -> bool:
        """Whether the transform is a rotation that has the camera's y within 60° of the LiDAR's down."""
        rotation = self.velo_to_camera[:3, :3]
        return bool(rotation[1, 2] < -0.5 and abs(np.linalg.det(rotation) - 1) < 0.1)

    @property
    def camera_yaw(self) -> float:
        """Radians from the LiDAR's x to where the camera looks. KITTI's own half degree counts as 0, by convention."""
        yaw = float(np.arctan2(self.velo_to_camera[2, 1], self.velo_to_camera[2, 0]))
        return yaw if abs(yaw) > _ALIGNED_RAD else 0.0


def read_calibration(path: str | Path) -> KittiCalibration:
    """From an object or tracking file, or from a raw recording day's folder or any of its three files."""
    path = Path(path)
    is_folder = path.is_dir() or not path.suffix
    if not is_folder and path.name not in RAW_CALIBRATION_FILES:
        entries = _Entries(path)
        rectify = _rigid(entries.matrix((3, 3), "R0_rect", "R_rect"))
        imu = {"Tr_imu_to_velo", "Tr_imu_velo"} & entries.rows.keys()
        return KittiCalibration(
            rectify @ _rigid(entries.matrix((3, 4), "Tr_velo_to_cam", "Tr_velo_cam")),
            entries.matrix((3, 4), "P2"),
            _rigid(entries.matrix((3, 4), *imu)) if imu else None,
        )
    cameras_file, velo_file, imu_file = ((path if is_folder else path.parent) / n for n in RAW_CALIBRATION_FILES)
    cameras = _Entries(cameras_file)
    imu_to_velo = None
    with suppress(InputError):  # only poses need it, and they say so
        imu_to_velo = _Entries(imu_file).transform()
    width, height = cameras.matrix((2,), "S_rect_02")
    return KittiCalibration(
        _rigid(cameras.matrix((3, 3), "R_rect_00")) @ _Entries(velo_file).transform(),
        cameras.matrix((3, 4), "P_rect_02"),
        imu_to_velo,
        (int(width), int(height)),
    )


class _Entries:
    """A calibration file's `name: numbers` lines."""

    def __init__(self, path: Path) -> None:
        lines = read_text(path).replace(":", " ").splitlines()
        self.path = path
        self.rows = {words[0]: words[1:] for words in map(str.split, lines) if words}

    def matrix(self, shape: tuple[int, ...], *names: str) -> np.ndarray:
        name = next((name for name in names if name in self.rows), None)
        if name is None:
            raise InputError(f"{self.path} has no line {' or '.join(names)}, so it is not a KITTI calibration.")
        with suppress(ValueError):
            return np.asarray_chkfinite(self.rows[name], np.float64).reshape(shape)
        raise InputError(f"{self.path}: {name} must be {np.prod(shape)} finite numbers.")

    def transform(self) -> np.ndarray:
        return _rigid(np.hstack([self.matrix((3, 3), "R"), self.matrix((3, 1), "T")]))


def _rigid(top: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, : top.shape[1]] = top
    return matrix
