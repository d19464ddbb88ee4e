"""Optical flow as KITTI's PNG, Middlebury's .flo and a colour picture.

In memory, flow is (H, W, 2) float32, u then v in pixels, and NaN where it is unknown.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes

FLOW_SUFFIXES = (".png", ".flo")
MAX_PIXELS = 4096 * 4096
BENCHMARK_WIDTH = 1224
BENCHMARK_HEIGHT = 256
OUTLIER_PX = 3.0
OUTLIER_SHARE = 0.05
_FLO_HEADER = struct.Struct("<4sii")
_FLO_UNKNOWN = 1e9
_PNG_HEADER = struct.Struct(">8s8xII")


@dataclass(frozen=True, eq=False)
class FlowTruth:
    flow: np.ndarray  # occluded pixels included
    flow_noc: np.ndarray | None = None  # without them
    foreground: np.ndarray | None = None  # (H, W) bool: on a moving object

    def cropped(self, left: int, top: int, width: int, height: int) -> "FlowTruth":
        window = np.s_[top : top + height, left : left + width]
        noc, foreground = (None if part is None else part[window] for part in (self.flow_noc, self.foreground))
        return FlowTruth(self.flow[window], noc, foreground)


def benchmark_window(width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, width and height of the paper's 256 × 1224 pixels: the bottom of the image, centred."""
    kept_width = min(width, BENCHMARK_WIDTH)
    kept_height = min(height, BENCHMARK_HEIGHT)
    return (width - kept_width) // 2, height - kept_height, kept_width, kept_height


def tolerance_px(true_flow: np.ndarray) -> np.ndarray:
    """(...) for (..., 2) flow. An outlier's error is above 3 px and also above 5 % of the true flow."""
    return np.maximum(OUTLIER_SHARE * np.hypot(true_flow[..., 0], true_flow[..., 1]), OUTLIER_PX)


def read_flow(path: str | Path) -> np.ndarray:
    return decode_flow(read_bytes(path), str(path))


def decode_flow(data: bytes, name: str) -> np.ndarray:
    if name.lower().endswith(".flo"):
        return _decode_flo(data, name)
    image = decode_png(data, name)
    if image.dtype != np.uint16 or image.shape[2:] != (3,):
        raise InputError(f"{name} is not in KITTI's flow encoding, which has three 16-bit channels. Is it a picture?")
    flow = (image[..., [2, 1]].astype(np.float32) - 32768) / 64
    flow[image[..., 0] == 0] = np.nan
    return flow


def encode_kitti_png(flow: np.ndarray) -> bytes:
    """The format holds ±512 px in steps of 1/64; larger flow is clipped."""
    known = np.isfinite(flow[..., 0]) & np.isfinite(flow[..., 1])
    coded = np.clip(np.rint(flow * 64) + 32768, 0, 65535)
    coded[~known] = 0
    return _encode_png(np.dstack([known, coded[..., 1], coded[..., 0]]).astype(np.uint16))


def encode_flo(flow: np.ndarray) -> bytes:
    values = np.where(np.isfinite(flow), flow, 10 * _FLO_UNKNOWN).astype("<f4")
    return _FLO_HEADER.pack(b"PIEH", flow.shape[1], flow.shape[0]) + values.tobytes()


def colour_flow(flow: np.ndarray, full_colour_px: float = 60.0) -> np.ndarray:
    """(H, W, 3) RGB: hue for direction, saturation for length, black for unknown. One scale serves a whole drive."""
    u, v = cv2.split(cv2.patchNaNs(flow.astype(np.float32, order="C"), 0))
    length, angle = cv2.cartToPolar(u, v, angleInDegrees=True)
    saturation = 255 * np.sqrt(np.minimum(length / full_colour_px, 1))
    hsv = np.dstack([angle / 2, saturation, 255 * np.isfinite(flow[..., 0])]).astype(np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def encode_colour_png(flow: np.ndarray) -> bytes:
    return _encode_png(colour_flow(flow)[..., ::-1])


def png_size(data: bytes, name: str) -> tuple[int, int]:
    """Width and height, from the header alone."""
    signature, width, height = _PNG_HEADER.unpack_from(data.ljust(_PNG_HEADER.size))
    if signature != b"\x89PNG\r\n\x1a\n":
        raise InputError(f"{name} is not a PNG file.")
    _check_size(width, height, name)
    return width, height


def decode_png(data: bytes, name: str) -> np.ndarray:
    png_size(data, name)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise InputError(f"{name} is cut short or damaged.")
    return image


def _encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def _decode_flo(data: bytes, name: str) -> np.ndarray:
    tag, width, height = _FLO_HEADER.unpack_from(data.ljust(_FLO_HEADER.size))
    if tag != b"PIEH":
        raise InputError(f"{name} is not a .flo file: it does not start with PIEH.")
    _check_size(width, height, name)
    if len(data) != _FLO_HEADER.size + 8 * width * height:
        raise InputError(f"{name} is cut short or damaged: its length does not fit {width} × {height} pixels.")
    flow = np.frombuffer(data, "<f4", offset=_FLO_HEADER.size).reshape(height, width, 2).copy()
    flow[~(np.abs(flow) <= _FLO_UNKNOWN).all(axis=-1)] = np.nan
    return flow


def _check_size(width: int, height: int, name: str) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise InputError(f"{name} claims {width} × {height} pixels; 1 to {MAX_PIXELS:,} are allowed.")
