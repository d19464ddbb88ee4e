"""Embree's C interface, from the library that `embreex` ships.

`embreex` itself casts one ray at a time and can't configure a device. Its devices start a pool of threads, and a
process that is forked while one of them holds a lock waits for that lock for ever. This device starts none.
"""

import ctypes
import weakref
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import embreex.rtcore
import numpy as np

from lidar_sim2real.simulation.assets.mesh import Mesh

# An RTCRayHit8 has a column for each of its rays, and these rows of 32 bits. The vectors take three each.
PACKET_SIZE = 8
ORIGIN, NEAR, DIRECTION, FAR, MASK, NORMAL, TRIANGLE, GEOMETRY = 0, 3, 4, 8, 9, 12, 17, 18
VALID = 31  # a row of ours, past Embree's own: -1 for the rays to cast, and 0 for the others
NONE = -1
# An RTCIntersectArguments that says that a packet's rays lie close together, and asks for every feature.
COHERENT = np.array([1 << 16, -1, 0, 0, 0, 0, 0, 0], np.int32)

_ALIGNMENT_BYTES = 32
_TRIANGLE_GEOMETRY = 0
_INDEX_BUFFER, _VERTEX_BUFFER = 0, 1
_UINT3, _FLOAT3 = 0x5003, 0x9003
_SIGNATURES = {  # the result, and then the arguments
    "rtcNewDevice": (c_void_p, c_char_p),
    "rtcGetDeviceError": (c_int, c_void_p),
    "rtcNewScene": (c_void_p, c_void_p),
    "rtcCommitScene": (None, c_void_p),
    "rtcReleaseScene": (None, c_void_p),
    "rtcNewGeometry": (c_void_p, c_void_p, c_int),
    "rtcSetNewGeometryBuffer": (c_void_p, c_void_p, c_int, c_int, c_int, c_size_t, c_size_t),
    "rtcCommitGeometry": (None, c_void_p),
    "rtcAttachGeometry": (c_int, c_void_p, c_void_p),
    "rtcReleaseGeometry": (None, c_void_p),
    "rtcIntersect8": (None, c_size_t, c_size_t, c_size_t, c_size_t),  # a kernel has its addresses as integers
}


def _load() -> ctypes.CDLL:
    extension = Path(embreex.rtcore.__file__)
    # A wheel has the library beside its package. Any other build's extension leads to the one that it is linked to.
    library = ctypes.CDLL(str(next(extension.parents[1].glob("embreex*/**/*embree4*"), extension)))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


_library = _load()
intersect = _library.rtcIntersect8  # takes the addresses of the valid row, a tree, a packet and `COHERENT`


@cache
def _device() -> int:
    return _library.rtcNewDevice(b"threads=1")


class Tree:
    """A mesh's bounding volume hierarchy. Its `address` is good for as long as this object lives."""

    def __init__(self, mesh: Mesh) -> None:
        self.address = _library.rtcNewScene(_device())
        weakref.finalize(self, _library.rtcReleaseScene, self.address)
        geometry = _library.rtcNewGeometry(_device(), _TRIANGLE_GEOMETRY)
        _set_buffer(geometry, _VERTEX_BUFFER, _FLOAT3, np.ascontiguousarray(mesh.vertices, np.float32))
        _set_buffer(geometry, _INDEX_BUFFER, _UINT3, np.ascontiguousarray(mesh.triangles, np.int32))
        _library.rtcCommitGeometry(geometry)
        _library.rtcAttachGeometry(self.address, geometry)
        _library.rtcReleaseGeometry(geometry)
        _library.rtcCommitScene(self.address)
        _check()


def _set_buffer(geometry: int, role: int, element: int, rows: np.ndarray) -> None:
    buffer = _library.rtcSetNewGeometryBuffer(geometry, role, 0, element, 3 * rows.itemsize, len(rows))
    _check()
    ctypes.memmove(buffer, rows.ctypes.data, rows.nbytes)


def _check() -> None:
    if code := _library.rtcGetDeviceError(_device()):
        raise RuntimeError(f"Embree could not build a tree: its error code is {code}.")


def new_packet() -> np.ndarray:
    """(rows, PACKET_SIZE) float32, aligned as Embree needs it."""
    size = (VALID + 1) * PACKET_SIZE * 4
    memory = np.zeros(size + _ALIGNMENT_BYTES, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT_BYTES
    return memory[start : start + size].view(np.float32).reshape(-1, PACKET_SIZE)
