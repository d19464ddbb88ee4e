"""PCL's PCD format: ascii, binary and binary_compressed."""

import io
import struct
from contextlib import suppress
from itertools import accumulate, islice

import lzf
import numpy as np

from lidar_sim2real.formats.archive import MAX_FILE_BYTES
from lidar_sim2real.formats.records import Fields, binary_column, check_count, check_length, text_column, text_table
from lidar_sim2real.geometry.poses import pose_from_quaternion

_Header = dict[str, list[str]]
_NO_VIEWPOINT: tuple[list[float], ...] = ([], [0, 0, 0, 1, 0, 0, 0], [0] * 7)


def parse_pcd(content: bytes) -> tuple[Fields, np.ndarray | None]:
    """The first value of each field, and the sensor's 4×4 pose if one is stated. Raises ValueError with the cause."""
    header, body = _split(content)
    return _fields(header, body), _viewpoint(header)


def _viewpoint(header: _Header) -> np.ndarray | None:
    values = [float(value) for value in header.get("VIEWPOINT", [])]
    if values in _NO_VIEWPOINT:
        return None
    if len(values) != 7 or not np.isfinite(values).all():
        raise ValueError("its VIEWPOINT is not seven numbers, `x y z qw qx qy qz`")
    *position, w, x, y, z = values
    return pose_from_quaternion(position, (x, y, z, w) if any((x, y, z)) else (0, 0, 0, 1))


def _fields(header: _Header, body: memoryview) -> Fields:
    names = [name.lower() for name in header["FIELDS"]]
    counts = [int(count) for count in header.get("COUNT", ["1"] * len(names))]
    sizes = header.get("SIZE", ["4"] * len(names))
    kinds = header.get("TYPE", ["F"] * len(names))
    if not len(names) == len(counts) == len(sizes) == len(kinds) or min(counts) < 0:
        raise ValueError("FIELDS, SIZE, TYPE and COUNT in its header don't agree")
    if (
        not {*kinds} <= {"F", "I", "U"}
        or not {*sizes} <= {"1", "2", "4", "8"}
        or ("F", "1") in zip(kinds, sizes, strict=True)
    ):
        raise ValueError("its header has an unknown TYPE or SIZE")
    dtypes = [np.dtype(f"<{kind.lower()}{size}") for kind, size in zip(kinds, sizes, strict=True)]
    total = _point_count(header)
    wanted = [index for index, count in enumerate(counts) if count and names[index] != "_"]
    encoding = header["DATA"][0].lower()

    if encoding == "ascii":
        starts = [0, *accumulate(counts)]
        table = text_table(body, total, starts[-1])
        return {names[i]: text_column(table[:, starts[i]], dtypes[i]) for i in wanted}
    widths = [dtype.itemsize * count for dtype, count in zip(dtypes, counts, strict=True)]
    starts = [0, *accumulate(widths)]
    if encoding == "binary":
        check_length(body, total * starts[-1])
        return {names[i]: binary_column(body, total, dtypes[i], starts[i], starts[-1]) for i in wanted}
    if encoding == "binary_compressed":  # stored field by field
        plain = _decompress(body, total * starts[-1])
        return {names[i]: binary_column(plain, total, dtypes[i], total * starts[i], widths[i]) for i in wanted}
    raise ValueError(f"DATA {encoding} is not a PCD encoding")


def _split(content: bytes) -> tuple[_Header, memoryview]:
    header: _Header = {}
    stream = io.BytesIO(content)
    for line in islice(iter(lambda: stream.readline(65536), b""), 1000):
        key, *values = line.decode("utf-8-sig", "replace").split() or ["#"]
        if values:
            header[key.upper()] = values
        if "DATA" in header and "FIELDS" in header:
            return header, memoryview(content)[stream.tell() :]
    raise ValueError("it has no complete PCD header")


def _point_count(header: _Header) -> int:
    if "POINTS" in header:
        return check_count(int(header["POINTS"][0]))
    if "WIDTH" in header:
        return check_count(int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]))
    raise ValueError("its header gives neither POINTS nor WIDTH")


def _decompress(body: memoryview, size: int) -> bytes:
    if not size:
        return b""
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it unpacks to {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}")
    check_length(body, 8)
    (packed,) = struct.unpack_from("<I", body)
    check_length(body, 8 + packed)
    stored = bytes(body[8 : 8 + packed])
    if packed == size:  # writers store the plain bytes when compressing gains nothing
        with suppress(ValueError):
            if len(plain := lzf.decompress(stored, size) or b"") == size:
                return plain
        return stored
    plain = lzf.decompress(stored, size) if packed else None
    if plain is None or len(plain) != size:
        raise ValueError("its compressed points don't match its header")
    return plain
