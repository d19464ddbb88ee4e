"""The height of the ground, and its estimate from one frame."""

from dataclasses import dataclass

import numpy as np

from lidar_sim2real.jit import inner_kernel, kernel

CELL_M = 1.0
_ROAD_SLOPE = 0.14
_BANK_SLOPE = 0.6
_DEEPEST_DITCH_M = 2.5
_FLAT_M = 0.22  # a cell whose points span less holds nothing upright
_PERSON_HEIGHT_M = 1.8
_GENTLE_SLOPE = 0.02  # against the main plane; ground that rises no faster is believed from a single cell
_DOUBT_M = 0.15
_LEAST_BELIEF = 0.05  # so some twenty cells that agree are believed at any height


@dataclass(frozen=True, eq=False)
class HeightField:
    """`heights[i, j]` is the height at `origin + cell_m * (i, j)`. Beyond the grid, its edge continues."""

    origin: tuple[float, float]
    cell_m: float
    heights: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        """(N,) the height under each of (N, 2 or more) points."""
        heights = np.empty(len(points))
        _interpolate(self.heights, float(self.origin[0]), float(self.origin[1]), float(self.cell_m), points, heights)
        return heights

    def slope_at(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) rise per metre along x and y, over a car's length."""
        xy = points[:, :2]
        return np.stack([(self.at(xy + step) - self.at(xy - step)) / 3 for step in np.eye(2) * 1.5], axis=1)


@inner_kernel
def _sample(grid: np.ndarray, u: float, v: float) -> float:
    rows, columns = grid.shape
    u, v = min(max(u, 0.0), rows - 1.0), min(max(v, 0.0), columns - 1.0)
    i, j = int(u), int(v)
    k, m = min(i + 1, rows - 1), min(j + 1, columns - 1)
    u, v = u - i, v - j
    return (grid[i, j] * (1 - v) + grid[i, m] * v) * (1 - u) + (grid[k, j] * (1 - v) + grid[k, m] * v) * u


@kernel
def _interpolate(
    grid: np.ndarray, x0: float, y0: float, cell_m: float, points: np.ndarray, heights: np.ndarray
) -> None:
    for row in range(len(points)):
        heights[row] = _sample(grid, (points[row, 0] - x0) / cell_m, (points[row, 1] - y0) / cell_m)


@kernel
def _find_extremes(points: np.ndarray, x0: float, y0: float, low: np.ndarray, high: np.ndarray) -> None:
    """Each cell's lowest point, and its highest within a person's height of that."""
    for second_pass in range(2):
        for row in range(len(points)):
            i, j = int((points[row, 0] - x0) / CELL_M + 0.5), int((points[row, 1] - y0) / CELL_M + 0.5)
            z = points[row, 2]
            if not second_pass:
                low[i, j] = min(low[i, j], z)
            elif z < low[i, j] + _PERSON_HEIGHT_M:
                high[i, j] = max(high[i, j], z)


def _main_plane(low: np.ndarray, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights of the flat cells on the plane that most of them share, -inf elsewhere, and its (2,) rise a cell."""
    rows, columns = np.nonzero(flat)
    on_plane = np.full(low.shape, -np.inf)
    if not len(rows):
        return on_plane, np.zeros(2)
    x = rows - rows.mean()
    y = columns - columns.mean()
    z = low[rows, columns]
    # Start level at the commonest height, then fit by ridge regression in narrowing bands.
    ordered = np.sort(z)
    level = ordered[np.argmax(np.searchsorted(ordered, ordered + 0.4) - np.arange(len(z)))] + 0.2
    offsets = z - level
    for tolerance in (0.5, 0.5, 0.5, 0.4, 0.3, 0.2):
        near = (np.abs(offsets) < tolerance) + 1e-9
        total = near.sum()
        u = x - (x * near).sum() / total
        v = y - (y * near).sum() / total
        w = z - (z * near).sum() / total
        uu = (u * u * near).sum() + 25
        vv = (v * v * near).sum() + 25
        uv = (u * v * near).sum()
        uw = (u * w * near).sum()
        vw = (v * w * near).sum()
        offsets = w - (u * (uw * vv - vw * uv) + v * (vw * uu - uw * uv)) / (uu * vv - uv * uv)
    on_plane[rows, columns] = np.where((offsets > -0.2) & (offsets < 0.1), z, -np.inf)
    return on_plane, np.array([uw * vv - vw * uv, vw * uu - uw * uv]) / (uu * vv - uv * uv)


@kernel
def _forget_pits(low: np.ndarray, flat: np.ndarray, floor: np.ndarray, kept: np.ndarray) -> None:
    """Forget lonely low cells, and all that are far under the floor: reflections off glass, paint and wet roads."""
    rows, columns = low.shape
    for i in range(rows):
        for j in range(columns):
            if low[i, j] < np.inf:
                level = seen = 0
                for k in range(max(i - 3, 0), min(i + 4, rows)):
                    for m in range(max(j - 3, 0), min(j + 4, columns)):
                        level += low[k, m] < low[i, j] + 0.3
                        seen += low[k, m] < np.inf
                lonely = level < 6 and (level * 4 < seen or low[i, j] < floor[i, j] - 0.3)
                if lonely or low[i, j] < floor[i, j] - (_DEEPEST_DITCH_M if flat[i, j] else 0.5):
                    kept[i, j] = np.inf


def _envelope(low: np.ndarray, slope: float) -> np.ndarray:
    """The highest surface that lies under every cell and is nowhere steeper than `slope`."""
    surface = np.full((low.shape[0] + 2, low.shape[1] + 2), np.inf)
    surface[1:-1, 1:-1] = low
    for step in (1, -1):
        _limit_rise(surface, slope * CELL_M, step)
    return surface[1:-1, 1:-1]


@kernel
def _limit_rise(surface: np.ndarray, rise: float, step: int) -> None:
    """One pass of a chamfer transform within a border of one cell, forwards or backwards."""
    rows, columns = surface.shape
    for row in range(1, rows - 1):
        i = row if step == 1 else rows - 1 - row
        for column in range(1, columns - 1):
            j = column if step == 1 else columns - 1 - column
            straight = min(surface[i - step, j], surface[i, j - step]) + rise
            diagonal = min(surface[i - step, j - 1], surface[i - step, j + 1]) + rise * 1.41
            surface[i, j] = min(surface[i, j], min(straight, diagonal))


def _halved(grid: np.ndarray) -> np.ndarray:
    """The sums of blocks of 2 × 2 cells."""
    coarse = np.zeros(((grid.shape[0] + 1) // 2, (grid.shape[1] + 1) // 2))
    for corner in (grid[::2, ::2], grid[::2, 1::2], grid[1::2, ::2], grid[1::2, 1::2]):
        coarse[: corner.shape[0], : corner.shape[1]] += corner
    return coarse


@kernel
def _blend(total: np.ndarray, weight: np.ndarray, coarse: np.ndarray, fine: np.ndarray) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            fine[i, j] = (total[i, j] + 0.3 * _sample(coarse, i / 2 - 0.25, j / 2 - 0.25)) / (weight[i, j] + 0.3)


def fill_gaps(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """On a 2D grid, `total / weight` where there is weight, and a smooth continuation elsewhere."""
    if total.size == 1:
        return total / np.maximum(weight, 1e-9)
    fine = np.empty(total.shape)
    _blend(total, weight, fill_gaps(_halved(total), _halved(weight)), fine)
    return fine


def _belief(low: np.ndarray, is_candidate: np.ndarray, on_plane: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """How far to believe that each candidate cell is ground: less, the more it stands above the others."""
    tilt = np.add.outer(np.arange(low.shape[0]) * rise[0], np.arange(low.shape[1]) * rise[1])
    heights = np.where(is_candidate, low - tilt, np.inf)
    floor = -_envelope(tilt - on_plane, _GENTLE_SLOPE)
    ceiling = _envelope(np.maximum(heights, floor), _GENTLE_SLOPE)
    excess_m = np.maximum(heights[is_candidate] - ceiling[is_candidate], 0)
    return np.maximum(np.exp(-((excess_m / _DOUBT_M) ** 2)), _LEAST_BELIEF)


def estimate_ground(points: np.ndarray, cautious: bool = False) -> HeightField:
    """From (N, 3 or more) finite, roughly level points that span a few hundred metres at most.

    Where beams are far apart, one scan line across a car looks like flat ground. A `cautious` estimate follows a
    sudden rise only where many cells show it.
    """
    if not len(points):
        return HeightField((0, 0), CELL_M, np.zeros((1, 1)))
    x, y = points[:, 0], points[:, 1]
    x0, y0 = float(np.floor(x.min())), float(np.floor(y.min()))
    low = np.full((int((x.max() - x0) / CELL_M) + 2, int((y.max() - y0) / CELL_M) + 2), np.inf)
    high = -low
    _find_extremes(points, x0, y0, low, high)
    flat = np.isfinite(low) & (high - low < _FLAT_M)
    # Ditches count as ground, but may not disqualify the road beside them.
    on_plane, rise = _main_plane(low, flat)
    floor = -_envelope(-on_plane, _ROAD_SLOPE)
    trusted = low.copy()
    _forget_pits(low, flat, floor, trusted)
    ceiling = np.minimum(_envelope(np.maximum(trusted, floor), _ROAD_SLOPE), _envelope(trusted, _BANK_SLOPE))
    on_envelope = np.isfinite(trusted) & (trusted <= ceiling + 0.08)
    # The foot of an upright thing may be the ground, or just the lowest part in sight.
    weight = on_envelope * np.where(flat, 1.0, 0.02)
    if cautious:
        weight[on_envelope] *= _belief(low, on_envelope, on_plane, rise)
    heights = fill_gaps(np.where(on_envelope, low, 0) * weight, weight)
    return HeightField((x0, y0), CELL_M, np.minimum(heights, trusted + 0.05))
