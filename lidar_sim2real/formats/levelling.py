"""`levelling.json`, which stands beside boxes and says how each frame was levelled to find them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.geometry.levelling import Levelling

FILE_NAME = "levelling.json"
FORMAT_VERSION = 1


def levelling_bytes(levellings: Mapping[str, Levelling]) -> bytes:
    """Each frame's tilt, and the 4×4 transform from its own axes to those in which its boxes stand upright."""
    frames = {
        name: {"tilt_deg": round(levelling.tilt_deg, 2), "frame_to_level": levelling.pose.tolist()}
        for name, levelling in levellings.items()
    }
    return json_bytes({"format_version": FORMAT_VERSION, "frames": frames}, indent=None)


def read_levellings(path: str | Path) -> dict[str, Levelling]:
    """By frame name."""
    stored = read_json(path)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}.")
    try:
        return {name: parse_levelling(frame["frame_to_level"]) for name, frame in stored["frames"].items()}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: each frame needs a rigid 4×4 `frame_to_level`.") from error


def parse_levelling(rows: ArrayLike) -> Levelling:
    """From the rows of a stored 4×4 transform. Raises ValueError with the cause."""
    pose = np.array(rows, np.float64).reshape(4, 4)
    orthonormal = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-4)
    if not (orthonormal and np.isfinite(pose).all() and np.array_equal(pose[3], (0, 0, 0, 1))):
        raise ValueError("its levelling is not a rigid transform")
    return Levelling(pose)
