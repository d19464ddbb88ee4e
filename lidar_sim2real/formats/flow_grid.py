"""The benchmark's input: an HDL-64 scan as a (64, 384, 2) grid of range in metres and reflectivity.

Rows are beams from the top. Columns divide the camera's view evenly, from the left. A range of 0 is no return.
"""

import io

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.clouds import FrameFile

ROWS = 64
COLUMNS = 384
MAX_RANGE_M = 1000.0
HALF_VIEW = np.radians(41.0)
AZIMUTHS = HALF_VIEW * (1 - (2 * np.arange(COLUMNS) + 1) / COLUMNS)
# The HDL-64E's nominal layout: two blocks of 32 lasers, which sit above the origin of its coordinates.
ELEVATIONS = np.radians(np.r_[np.linspace(2.0, -8.33, 32), np.linspace(-8.83, -24.33, 32)])
LASER_HEIGHTS_M = np.repeat([0.2, 0.12], 32)


def read_scan_or_grid(file: FrameFile) -> np.ndarray:
    """A point cloud in any format, or a grid if the file is a `.npy` of a grid's shape."""
    path = file.path
    if path.suffix.lower() == ".npy":
        content = read_bytes(path)
        if any(str(shape).encode() in content[:128] for shape in ((ROWS, COLUMNS, 2), (2, ROWS, COLUMNS))):
            try:
                array = np.load(io.BytesIO(content))
            except ValueError as error:
                raise InputError(f"{path} can't be read: {error}.") from error
            return as_grid(array, str(path))
    return file.read()


def scan_rings(points: np.ndarray) -> np.ndarray:
    """(N,) each point's beam: from KITTI's ring-by-ring order where the scan has it, else the nearest nominal one."""
    azimuth = np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi)
    rings = np.cumsum(np.diff(azimuth, prepend=0) < -np.pi)
    nearest = _nearest_beam(points)
    if not len(points) or np.mean(np.abs(rings - nearest) <= 3) < 0.9:
        return nearest
    # A stray point at the seam starts a ring of its own, which must not push the later ones down a row.
    real = np.bincount(rings) > 10
    return np.clip(np.cumsum(real) - 1, 0, ROWS - 1)[rings]


def scan_to_grid(points: np.ndarray) -> np.ndarray:
    """The grid of (N, 3) or (N, 4) points in the sensor's axes. A cell keeps the point nearest its centre."""
    position = (1 - np.arctan2(points[:, 1], points[:, 0]) / HALF_VIEW) * COLUMNS / 2
    inside = np.flatnonzero((position >= 0) & (position < COLUMNS))
    inside = inside[np.argsort(np.abs(position[inside] % 1 - 0.5))]
    cells, first = np.unique(scan_rings(points)[inside] * COLUMNS + position[inside].astype(int), return_index=True)
    kept = points[inside[first]]
    grid = np.zeros((ROWS * COLUMNS, 2), np.float32)
    grid[cells, 0] = np.linalg.norm(kept[:, :3], axis=1)
    grid[cells, 1] = kept[:, 3] if points.shape[1] > 3 else 0
    return grid.reshape(ROWS, COLUMNS, 2)


def grid_to_scan(grid: np.ndarray) -> np.ndarray:
    """(N, 4) points in the sensor's axes, one for each return."""
    rows, columns = np.nonzero(grid[..., 0] > LASER_HEIGHTS_M[:, None])
    range_m, reflectivity = grid[rows, columns].T
    sin = np.sin(ELEVATIONS)[rows]
    cos = np.cos(ELEVATIONS)[rows]
    height = LASER_HEIGHTS_M[rows]
    along_beam = np.sqrt(range_m**2 - (height * cos) ** 2) - height * sin
    x, y = along_beam * cos * np.array([np.cos(AZIMUTHS), np.sin(AZIMUTHS)])[:, columns]
    return np.stack([x, y, along_beam * sin + height, reflectivity], axis=1, dtype=np.float32)


def as_grid(array: np.ndarray, name: str = "The grid") -> np.ndarray:
    """A checked grid, from channels last or first. Ranges that are not finite and positive become no return."""
    if array.shape == (2, ROWS, COLUMNS):
        array = array.transpose(1, 2, 0)
    if array.shape != (ROWS, COLUMNS, 2) or array.dtype.kind != "f":
        raise InputError(
            f"{name} is {array.dtype} {array.shape}. A grid is floating-point ({ROWS}, {COLUMNS}, 2): "
            "range in metres, then reflectivity."
        )
    grid = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    if (furthest := grid[..., 0].max()) and not 1 < furthest < MAX_RANGE_M:
        raise InputError(f"{name} reaches to {furthest:g}. Its first channel must be the range in metres, not scaled.")
    return grid


def _nearest_beam(points: np.ndarray) -> np.ndarray:
    distance = np.hypot(points[:, 0], points[:, 1])
    upper, lower = (np.arctan2(points[:, 2] - height, distance) for height in LASER_HEIGHTS_M[[0, -1]])
    elevation = np.where(upper > ELEVATIONS[31:33].mean(), upper, lower)
    return np.searchsorted(-(ELEVATIONS[1:] + ELEVATIONS[:-1]) / 2, -elevation)
