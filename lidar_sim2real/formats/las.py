"""LAS and LAZ files, through laspy."""

import io

import numpy as np

from lidar_sim2real.extras import require
from lidar_sim2real.formats.records import Fields, check_count


def parse_las(content: bytes) -> Fields:
    """Coordinates with their scale and offset applied, and intensity. Raises ValueError with the cause."""
    laspy = require("laspy", "las", "Reading LAS and LAZ")
    require("lazrs", "las", "Reading LAS and LAZ")
    try:
        # The parallel back end's threads would not survive a fork.
        with laspy.open(io.BytesIO(content), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
            count = reader.header.point_count
            points = reader.read_points(check_count(count))
    except (laspy.LaspyException, RuntimeError, ValueError) as error:
        raise ValueError(f"it is truncated or damaged: {error}") from error
    if len(points) < count:
        raise ValueError(f"it is truncated, with {len(points):,} of {count:,} points")
    intensity = np.asarray(points.intensity)
    if intensity.max(initial=0) <= np.iinfo(np.uint8).max:  # the format asks for 16 bits, but many store the sensor's 8
        intensity = intensity.astype(np.uint8)
    return {axis: np.asarray(points[axis], np.float64) for axis in "xyz"} | {"intensity": intensity}
