"""The vertices of a PLY file. Read here, as libraries take bytes from a zip one value at a time."""

import io
from dataclasses import dataclass, field
from itertools import accumulate, islice

import numpy as np

from lidar_sim2real.formats.records import Fields, binary_column, check_count, check_length, text_column, text_table

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32", "uint": "uint32"}
_TYPES = {**_C_TYPES, "float": "float32", "double": "float64", "long": "int64", "ulong": "uint64"}


@dataclass
class _Element:
    name: str
    count: int
    properties: list[tuple[str, str]] = field(default_factory=list)  # name and type

    def dtypes(self, order: str) -> list[np.dtype]:
        kinds = [_TYPES.get(kind, kind) for _, kind in self.properties]
        if unknown := sorted({*kinds} - {*_TYPES.values()}):
            raise ValueError(f"a '{unknown[0]}' property in or before the vertices is not supported")
        return [np.dtype(order + np.dtype(kind).str[1:]) for kind in kinds]


def parse_ply(content: bytes) -> Fields:
    """Each property of the vertices. Raises ValueError with the cause."""
    encoding, elements, body = _split(content)
    position = next((index for index, element in enumerate(elements) if element.name == "vertex"), None)
    if position is None:
        raise ValueError("it has no vertex element")
    *before, vertices = elements[: position + 1]
    order = _ORDERS[encoding]
    names = [name for name, _ in vertices.properties]
    dtypes = vertices.dtypes(order)
    count = check_count(vertices.count)
    if encoding == "ascii":
        table = text_table(body, count, len(names), skip=sum(element.count for element in before))
        return {name: text_column(table[:, index], dtypes[index]) for index, name in enumerate(names)}
    body = body[sum(element.count * dtype.itemsize for element in before for dtype in element.dtypes(order)) :]
    starts = [0, *accumulate(dtype.itemsize for dtype in dtypes)]
    check_length(body, count * starts[-1])
    return {name: binary_column(body, count, dtypes[i], starts[i], starts[-1]) for i, name in enumerate(names)}


def _split(content: bytes) -> tuple[str, list[_Element], memoryview]:
    stream = io.BytesIO(content)
    encoding = None
    elements: list[_Element] = []
    for line in islice(iter(lambda: stream.readline(65536), b""), 10_000):
        match line.decode("utf-8-sig", "replace").lower().split():
            case ["format", name, *_] if name in _ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name, int(count)))
            case ["property", kind, *_, name] if elements:
                elements[-1].properties.append((name, kind))
            case ["end_header"] if encoding:
                return encoding, elements, memoryview(content)[stream.tell() :]
    raise ValueError("it has no complete PLY header")
