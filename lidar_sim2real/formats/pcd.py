"""PCL's PCD format: ascii, binary and binary_compressed."""

import io
import struct
from itertools import accumulate, islice

import lzf
import numpy as np

from lidar_sim2real.formats.archive import MAX_FILE_BYTES
from lidar_sim2real.formats.records import Fields, binary_column, check_count, check_length, text_table


def parse_pcd(content: bytes) -> Fields:
    """The first value of each field. Raises ValueError with the cause."""
    header, body = _split(content)
    names = [name.lower() for name in header["FIELDS"]]
    counts = [int(count) for count in header.get("COUNT", ["1"] * len(names))]
    sizes, kinds = header.get("SIZE", ["4"] * len(names)), header.get("TYPE", ["F"] * len(names))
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
        return {names[i]: table[:, starts[i]].astype(np.float64 if kinds[i] == "F" else np.int64) for i in wanted}
    widths = [dtype.itemsize * count for dtype, count in zip(dtypes, counts, strict=True)]
    starts = [0, *accumulate(widths)]
    if encoding == "binary":
        check_length(body, total * starts[-1])
        return {names[i]: binary_column(body, total, dtypes[i], starts[i], starts[-1]) for i in wanted}
    if encoding == "binary_compressed":  # stored field by field
        plain = _decompress(body, total * starts[-1])
        return {names[i]: binary_column(plain, total, dtypes[i], total * starts[i], widths[i]) for i in wanted}
    raise ValueError(f"DATA {encoding} is not a PCD encoding")


def _split(content: bytes) -> tuple[dict[str, list[str]], memoryview]:
    header, stream = {}, io.BytesIO(content)
    for line in islice(iter(lambda: stream.readline(65536), b""), 1000):
        key, *values = line.decode("utf-8-sig", "replace").split() or ["#"]
        if values:
            header[key.upper()] = values
        if "DATA" in header and "FIELDS" in header:
            return header, memoryview(content)[stream.tell() :]
    raise ValueError("it has no complete PCD header")


def _point_count(header: dict[str, list[str]]) -> int:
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
    plain = lzf.decompress(bytes(body[8 : 8 + packed]), size) if packed else None
    if plain is None or len(plain) != size:
        raise ValueError("its compressed points don't match its header")
    return plain
