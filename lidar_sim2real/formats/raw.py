"""Headerless float32 `.bin` files, which don't say how many columns they have."""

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
_WIDTHS = (3, 4, 5)
log = logging.getLogger(__name__)


def parse_raw(content: bytes, path: Path, columns: int | None) -> np.ndarray:
    """(N, columns). Without `columns`, the layout or the length must tell. Raises ValueError with the cause."""
    if not content:
        return np.empty((0, columns or _layout_columns(path) or 3), np.float32)
    width = columns or _layout_columns(path) or _length_columns(len(content), path)
    if len(content) % (4 * width):
        raise ValueError(f"it is truncated, or hasn't {width} float32 columns ({len(content):,} bytes)")
    values = np.frombuffer(content, "<f4")
    other = contradicting_width(values, width)
    if other and columns:
        log.warning("%s is read with %d columns, but its values suggest %d.", path, width, other)
    elif other:
        raise ValueError(
            f"its length or folder suggests {width} columns but its values {other}. "
            "If it is not truncated, say which with columns="
        )
    return values.reshape(-1, width)


def contradicting_width(values: np.ndarray, width: int) -> int | None:
    """Another column count that the values clearly follow, if they show no trace of `width`.

    Columns differ in their spread, and cutting rows at the wrong length mixes them evenly.
    """
    sample = np.nan_to_num(values[: min(len(values), 60_000) // 60 * 60])
    if not len(sample):
        return None
    signed = np.arcsinh(sample, dtype=np.float64)
    contrast = {other: _contrast(signed, other) + _contrast(np.abs(signed), other) for other in _WIDTHS}
    best = max(_WIDTHS, key=contrast.__getitem__)
    clear = contrast[best] > max(0.03, 40 / len(sample), 8 * contrast[width])
    return best if clear else None


def _contrast(values: np.ndarray, width: int) -> float:
    """The share of the variance that lies between columns."""
    return float(values.reshape(-1, width).mean(axis=0).var() / (values.var() + 1e-12))


def _layout_columns(path: Path) -> int | None:
    if path.name.lower().endswith(".pcd.bin"):  # nuScenes
        return 5
    if path.absolute().parent.name == "frames" and exists(path.absolute().parent.with_name(SIMULATED_SET_MANIFEST)):
        return 3
    folder = path.absolute().parent.as_posix()
    return next((columns for pattern, columns in _FOLDER_COLUMNS.items() if re.fullmatch(pattern, folder)), None)


def _length_columns(size: int, path: Path) -> int:
    fitting = _fitting(size)
    if not fitting:
        raise ValueError(
            f"it is truncated: {size:,} bytes fit neither 3 nor 4 float32 columns. For more, give columns="
        )
    if len(fitting) == 1:
        return fitting[0]
    votes = Counter(_fitting(other) for other in islice(sibling_sizes(path), 200))
    for width, other in ((3, 4), (4, 3)):
        if votes[(width,)] > 4 * votes[(other,)]:  # a truncated neighbour doesn't spoil the folder
            return width
    raise ValueError("its length fits both 3 and 4 columns. Say which with columns=3 or columns=4")


def _fitting(size: int) -> tuple[int, ...]:
    return tuple(width for width in (3, 4) if size % (4 * width) == 0)
