"""What the point cloud formats share: a limit, and tables of named fields stored as bytes or as text."""

import io
import warnings

import numpy as np

MAX_POINTS = 10_000_000
Fields = dict[str, np.ndarray]


def check_count(count: int) -> int:
    if not 0 <= count <= MAX_POINTS:
        raise ValueError(f"it declares {count:,} points, and the limit is {MAX_POINTS:,}")
    return count


def binary_column(body: bytes | memoryview, count: int, dtype: np.dtype, offset: int, stride: int) -> np.ndarray:
    return np.ndarray(count, dtype, body, offset, (stride,)) if count else np.empty(0, dtype)


def text_column(values: np.ndarray, declared: np.dtype) -> np.ndarray:
    """Whole numbers get their declared type. Others keep every digit: map coordinates are often declared as float."""
    typed = values.astype(declared)
    return typed if declared.kind in "iu" and np.array_equal(typed, values) else values


def check_length(body: bytes | memoryview, needed: int) -> None:
    if len(body) < needed:
        raise ValueError(f"it is truncated, with {len(body):,} of {needed:,} bytes of points")


def text_table(body: bytes | memoryview, count: int, width: int, skip: int = 0) -> np.ndarray:
    """`count` rows of `width` numbers, after `skip` lines."""
    if not count:
        return np.empty((0, width))
    check_length(body, count * width)
    with warnings.catch_warnings(action="ignore"):  # about blank lines
        try:
            table = np.loadtxt(io.BytesIO(body), ndmin=2, skiprows=skip, max_rows=count)
        except ValueError as error:
            raise ValueError(f"it is truncated or damaged: {str(error).partition(';')[0]}") from error
    if len(table) < count:
        raise ValueError(f"it is truncated, with {len(table):,} of {count:,} points")
    if table.shape[1] != width:
        raise ValueError(f"its header declares {width} values a point, but its lines have {table.shape[1]}")
    return table
