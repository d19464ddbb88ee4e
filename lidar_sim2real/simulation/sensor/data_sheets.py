"""Sensors that people have, as their data sheets describe them. Uneven fans are given to about a tenth of a degree."""

from typing import Any

from lidar_sim2real.simulation.config import BeamRun, Lidar, LidarFamily

_Fan = list[float | BeamRun]


def _run(first_deg: float, last_deg: float, count: int) -> BeamRun:
    return BeamRun(first_deg=first_deg, last_deg=last_deg, count=count)


def _modes(name: str, fan: _Fan, steps_per_turn: list[int], **rest: Any) -> list[Lidar]:
    """One sensor at each of its usual resolutions."""
    return [Lidar(name=name, elevations_deg=tuple(fan), steps_per_turn=steps, **rest) for steps in steps_per_turn]


_VELODYNE = {"divergence_mrad": 3, "noise_m": 0.018, "max_range_m": 100, "dark_range_m": 70}
_HESAI = {"divergence_mrad": 2, "noise_m": 0.012, "max_range_m": 200, "dark_range_m": 150}
_OUSTER = {"divergence_mrad": 3, "noise_m": 0.022, "max_range_m": 120, "dark_range_m": 60}
_FORWARD = {"scan": "raster", "field_deg": 120, "noise_m": 0.02, "max_range_m": 200, "dark_range_m": 160}
_LIVOX = {"scan": "rosette", "noise_m": 0.018, "max_range_m": 200, "dark_range_m": 120}

_VLP_32C: _Fan = [-25, -15.6, -11.3, -8.8, -7.3, -6.1, -5.3, -4.7, _run(-4, 1.67, 18), 2.3, 3.3, 4.7, 7, 10.3, 15]
_PANDAR_40P: _Fan = [-25, -19, _run(-14, -7, 8), _run(-6, 2, 25), 3, 5, 8, 11, 15]
_PANDAR_64: _Fan = [-25, -19, _run(-14, -7, 8), _run(-6, 2, 49), 3, 5, 8, 11, 15]
_PANDAR_128: _Fan = [-25, _run(-24, -6.5, 36), _run(-6, 2, 65), _run(2.5, 14.4, 26)]
_VLS_128: _Fan = [
    -25,
    -19.6,
    -16,
    -13.6,
    -11.7,
    -10.3,
    -9.2,
    -8.3,
    _run(-7.6, -6.4, 5),
    _run(-6.2, 5, 107),
    _run(5.5, 15, 8),
]

DATA_SHEETS: dict[LidarFamily, list[Lidar]] = {
    "beams16": [
        *_modes("VLP-16", [_run(-15, 15, 16)], [900, 1800, 1800], **_VELODYNE),
        *_modes("Puck Hi-Res", [_run(-10, 10, 16)], [1800], **_VELODYNE),
    ],
    "beams32": [
        *_modes("HDL-32E", [_run(-30.67, 10.67, 32)], [1085, 1085, 2170], **_VELODYNE),
        *_modes("VLP-32C", _VLP_32C, [900, 1800, 1800], **_VELODYNE | {"max_range_m": 200, "dark_range_m": 110}),
        *_modes("XT32", [_run(-16, 15, 32)], [2000], **_HESAI | {"max_range_m": 120, "dark_range_m": 80}),
        *_modes("OS1-32", [_run(-22.5, 22.5, 32)], [1024], **_OUSTER),
    ],
    "beams40": [
        *_modes("Pandar40", [_run(-16, -7, 10), _run(-6, 2, 25), _run(3, 7, 5)], [1800], **_HESAI),
        *_modes("Pandar40P", _PANDAR_40P, [1800], **_HESAI),
    ],
    "beams64": [
        *_modes("HDL-64E", [_run(-24.3, -8.8, 32), _run(-8.3, 2, 32)], [1800, 2083], noise_m=0.02),
        *_modes("Pandar64", _PANDAR_64, [1800, 1800], **_HESAI),
        *_modes("OS1-64", [_run(-16.6, 16.6, 64)], [1024], **_OUSTER),
        *_modes("OS1-64", [_run(-22.5, 22.5, 64)], [1024, 2048], **_OUSTER),
        *_modes("OS2-64", [_run(-11.25, 11.25, 64)], [2048], **_OUSTER | {"max_range_m": 240, "dark_range_m": 100}),
    ],
    "beams128": [
        *_modes("VLS-128", _VLS_128, [1800], max_range_m=245, dark_range_m=200),
        *_modes("Pandar128", _PANDAR_128, [1800], **_HESAI),
        *_modes("OS1-128", [_run(-22.5, 22.5, 128)], [1024, 2048], **_OUSTER),
        *_modes("OS0-128", [_run(-45, 45, 128)], [1024], **_OUSTER | {"divergence_mrad": 6, "dark_range_m": 35}),
    ],
    "raster": [
        *_modes("RS-LiDAR-M1", [_run(-12.5, 12.5, 125)], [1800], **_FORWARD),
        *_modes("AT128", [_run(-12.5, 12.9, 128)], [3600], **_FORWARD),
    ],
    # Beams and steps give the pulses of one frame: 24,000, or 20,000 for the Mid-360.
    "rosette": [
        *_modes("Livox Horizon", [_run(-12.5, 12.5, 64)], [1650], field_deg=81.7, **_LIVOX),
        *_modes("Livox Avia", [_run(-38.6, 38.6, 128)], [960], field_deg=70.4, **_LIVOX),
        *_modes("Livox Mid-360", [_run(-7, 52, 40)], [500], **_LIVOX | {"max_range_m": 70, "dark_range_m": 40}),
    ],
}
