"""Headerless `.bin` files, which say neither how many columns they have nor whether those are float32 or float64."""

import logging
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from lidar_sim2real.formats.archive import exists, sibling_sizes

SIMULATED_SET_MANIFEST = "simulated_set.json"
_FOLDER_COLUMNS = {
    r"(.*/)?(detection_test_frames|realism_reference|synthetic)": 3,
    r"(.*/)?(velodyne|velodyne_reduced|velodyne/\d+|velodyne_points/data|result_\w+_frame)": 4,
}
_USUAL_WIDTHS = (3, 4)
_WIDTHS = range(3, 10)
_BLOCK = 2520  # values: whole rows of any of these widths
_SAMPLED_BLOCKS = 8
_FEWEST_VALUES = 60
log = logging.getLogger(__name__)


def parse_raw(content: bytes, path: Path, columns: int | None) -> np.ndarray:
    """(N, columns). Without `columns`, the layout, length or values must tell. Raises ValueError with the cause."""
    width = columns or _layout_columns(path)
    if not content:
        return np.empty((0, width or 3), np.float32)
    dtype = np.dtype("<f8" if _holds_float64(content) else "<f4")
    values = np.frombuffer(content, dtype, len(content) // dtype.itemsize)
    contrasts = _contrasts(values)
    width = width or _guess_columns(len(content), dtype, contrasts, path)
    if len(content) % (dtype.itemsize * width):
        raise ValueError(f"it is truncated, or hasn't {width} {dtype.name} columns ({len(content):,} bytes)")
    other = _contradicting_width(values, contrasts, width)
    if other and columns:
        log.warning("%s is read with %d columns, but its values suggest %d.", path, width, other)
    elif other:
        raise ValueError(
            f"its length or folder suggests {width} columns but its values {other}. "
            f"If it is not truncated, say which, as with columns={other}, or save it as .npy"
        )
    return values.reshape(-1, width)


def contradicting_width(values: np.ndarray, width: int) -> int | None:
    """Another column count than `width` that a file's (N,) values clearly follow."""
    return _contradicting_width(values, _contrasts(values), width)


def _contradicting_width(values: np.ndarray, contrasts: dict[int, float], width: int) -> int | None:
    if width not in _WIDTHS:
        return None
    others = {other: contrast for other, contrast in contrasts.items() if other % width}
    best = max(others.values())
    if best > 8 * contrasts[width]:
        # Cut at a multiple of their length, rows look as distinct as at the right one.
        return min(other for other, contrast in others.items() if contrast > 0.9 * best)
    for multiple in range(2 * width, _WIDTHS.stop, width):
        if contrasts[multiple] > contrasts[width] and _ends_in_attributes(_sampled_rows(values, multiple), width):
            return multiple
    return None


def _ends_in_attributes(rows: np.ndarray, width: int) -> bool:
    """Whether what follows the first `width` columns is colours, normals or times, and no second point.

    Contrast can't tell, as many sensors fire a low and a high beam in turn.
    """
    rows = rows[rows[:, :width].any(axis=1) & rows[:, width:].any(axis=1)]  # not null returns
    if len(rows) < _FEWEST_VALUES:
        return False
    first_xy = rows[:, :2]
    second_xy = rows[:, width : width + 2]
    return bool(
        ((second_xy >= 0).all() and (first_xy < 0).any(axis=1).mean() > 0.2)
        or (np.abs(second_xy).max() <= 1 and np.median(np.abs(first_xy)) > 1)
        or (second_xy == np.round(second_xy)).all() > (first_xy == np.round(first_xy)).all()
    )


def _contrasts(values: np.ndarray) -> dict[int, float]:
    """For each width, the share of the variance that lies between columns, or 0 if chance could explain it.

    Columns differ in their mean and spread, and cutting rows at the wrong length mixes them evenly.
    """
    signed = np.arcsinh(_sampled_rows(values, 1).ravel(), dtype=np.float64)
    if len(signed) < _FEWEST_VALUES:
        return dict.fromkeys(_WIDTHS, 0.0)
    features = np.stack([signed, np.abs(signed)])
    variances = features.var(axis=1) + 1e-12
    contrasts = {}
    for width in _WIDTHS:
        count = len(signed) // width
        means = np.ones(count) @ features[:, : count * width].reshape(2, count, width) / count
        contrast = float((means.var(axis=1) / variances).sum())
        contrasts[width] = contrast if contrast > max(0.03, 12 / count) else 0.0
    return contrasts


def _sampled_rows(values: np.ndarray, width: int) -> np.ndarray:
    """(M, width) finite values from all over the file."""
    blocks = len(values) // _BLOCK
    if blocks > _SAMPLED_BLOCKS:
        values = values[: blocks * _BLOCK].reshape(blocks, _BLOCK)[:: blocks // _SAMPLED_BLOCKS].ravel()
    return np.where(np.isfinite(values), values, 0)[: len(values) // width * width].reshape(-1, width)


def _holds_float64(content: bytes) -> bool:
    """Read as float32, the lower half of a float64 is zero or a random number of any size."""
    if len(content) % 8:
        return False
    doubles = np.frombuffer(content, "<f8")
    doubles = doubles[:: len(doubles) // 1000 | 1]
    doubles = doubles[np.isfinite(doubles) & (doubles != 0)]
    lower_halves = doubles.view("<f4")[::2]
    if len(doubles) < 3 or _share_of_absurd(doubles) > 0.01:
        return False
    return _share_of_absurd(lower_halves) > 0.1 or not lower_halves.any()


def _share_of_absurd(values: np.ndarray) -> float:
    sizes = np.abs(values)
    return float(((sizes > 2e18) | ((sizes < 1e-18) & (sizes > 0))).mean())  # nanoseconds since 1970 are the largest


def _layout_columns(path: Path) -> int | None:
    if path.name.lower().endswith(".pcd.bin"):  # nuScenes
        return 5
    folder = path.absolute().parent
    if folder.name == "frames" and exists(folder.with_name(SIMULATED_SET_MANIFEST)):
        return 3
    return next((width for pattern, width in _FOLDER_COLUMNS.items() if re.fullmatch(pattern, folder.as_posix())), None)


def _guess_columns(size: int, dtype: np.dtype, contrasts: dict[int, float], path: Path) -> int:
    def fitting(size: int) -> tuple[int, ...]:
        return tuple(width for width in _USUAL_WIDTHS if size % (dtype.itemsize * width) == 0)

    if not fitting(size):
        raise ValueError(
            f"it is truncated: {size:,} bytes fit neither 3 nor 4 {dtype.name} columns. For more, give columns="
        )
    if len(fitting(size)) == 1:
        return fitting(size)[0]
    for width, other in (_USUAL_WIDTHS, _USUAL_WIDTHS[::-1]):
        if contrasts[width] > max(8 * contrasts[other], max(contrasts.values()) / 2):
            return width
    votes = Counter(map(fitting, islice(sibling_sizes(path), 200)))
    for width, other in (_USUAL_WIDTHS, _USUAL_WIDTHS[::-1]):
        if votes[(width,)] > 4 * votes[(other,)]:  # a truncated neighbour doesn't spoil the folder
            return width
    raise ValueError("its length fits both 3 and 4 columns. Say which with columns=3 or columns=4, or save it as .npy")
