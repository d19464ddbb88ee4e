"""LUMPI's `meta.json` as a rig."""

from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.formats.lumpi import read_meta
from lidar_sim2real.geometry.poses import yaw_pitch_roll_of

_GROUND_Z_M = -2.15
_SHORT_RANGE_FIELD_DEG = 90


def rig_from_meta(path: Path) -> dict[str, Any]:
    """The sensors of the challenge's measurement."""
    lidars = []
    for sensor in read_meta(path):
        # Only the PandarQT sees so wide a field, and it reaches 20 m.
        short = np.ptp(sensor.elevations_deg) > _SHORT_RANGE_FIELD_DEG
        lidars.append(
            {
                "name": sensor.name,
                "elevations_deg": list(sensor.elevations_deg),
                "steps_per_turn": sensor.steps_per_turn,
                "position_m": sensor.pose[:3, 3].tolist(),
                "rotation_deg": np.degrees(yaw_pitch_roll_of(sensor.pose)).tolist(),
                **({"min_range_m": 0.3, "max_range_m": 20, "dark_range_m": 40} if short else {}),
            }
        )
    return {"mount": "fixed", "ground_z_m": _GROUND_Z_M, "tilt_deg": 0, "lidars": lidars}
