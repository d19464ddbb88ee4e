"""Rigs that are drawn afresh for every scene."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.config import RANDOM_STEPS_PER_TURN, Lidar, LidarFamily, RandomLidars, Rig
from lidar_sim2real.simulation.sampling import pick, pick_weighted
from lidar_sim2real.simulation.sensor.data_sheets import DATA_SHEETS

FIELDS_OF_VIEW_DEG = ((2, -25), (3, -24), (10, -30), (15, -25), (16.6, -16.6), (22, -22), (7, -16))
GROUND_IN_VIEW_M = (6, 12)  # a sensor whose lowest beam would land further out than this is pitched down
MOST_PITCH_DEG = 35
LEVEL_UP_TO_M = 2.5  # on cars and robots, spinning sensors stand upright
LEVEL_SHARE = 0.5  # of those that are higher
STACK_M = 0.11
BUMPER_M = (2.3, 0.8, 0.55)  # ahead of the roof sensor, to its side, and above the ground
BUMPER_YAW_DEG = 35
BUMPER_FIELD_DEG = 200
ROOF_AHEAD_OF_AXLE_M = (0.8, 1.6)
AXLE_HEIGHTS_M = (0, 0.35)  # its foot on the road, or its middle
CAR_ROOF_SENSOR_M = (1.65, 2.4)  # at these heights, a car may be under the sensor
ROOF_CLEARANCE_M = (0.25, 0.5)
TILT_LOG_SPREAD = 0.6  # some sensors are mounted with care, and some degrees askew


def draw_rig(rng: Generator, rig: Rig) -> Rig:
    """The rig with its random sensors, if it has any, drawn."""
    spec = rig.random
    if not spec:
        return rig
    count = int(rng.integers(spec.count[0], spec.count[1] + 1))
    heights = [_draw_height_m(rng, spec) for _ in range(count)]
    is_own_vehicle = rig.mount == "vehicle" and not rig.lidars
    ground_z_m = -heights[0] if is_own_vehicle else rig.ground_z_m
    bearings = rng.uniform(0, 2 * np.pi) + np.arange(count) * 2 * np.pi / count + rng.normal(0, 0.3, count)
    lidars = []
    for height, bearing, distance in zip(heights, bearings, rng.uniform(*spec.distance_m, count), strict=True):
        lidar = _draw_lidar(rng, spec, pick_weighted(rng, spec.families), height)
        # From a pole, it faces the middle of the site.
        yaw_deg = np.degrees(bearing) + 180 if rig.mount == "fixed" else 0
        position = (distance * np.cos(bearing), distance * np.sin(bearing), ground_z_m + height)
        lidars.append(lidar.replace(position_m=position, rotation_deg=(yaw_deg, _pitch_deg(rng, lidar, height), 0)))
    rig = rig.replace(lidars=(*rig.lidars, *lidars), random=None, ground_z_m=ground_z_m)
    return _equip_vehicle(rng, spec, rig) if is_own_vehicle else rig


def _draw_height_m(rng: Generator, spec: RandomLidars) -> float:
    is_unusual = rng.random() < spec.unusual_height_share
    return rng.uniform(*(spec.unusual_height_m if is_unusual else spec.height_m))


def _draw_lidar(rng: Generator, spec: RandomLidars, family: LidarFamily, height_m: float) -> Lidar:
    if family != "invented":
        return pick(rng, DATA_SHEETS[family])
    beams = pick(rng, spec.beams)
    return Lidar(
        name=f"random {beams}-beam",
        elevations_deg=tuple(_invent_elevations_deg(rng, beams, height_m)),
        steps_per_turn=pick(rng, (1024, 1200, 1800) if beams > 64 else RANDOM_STEPS_PER_TURN),
        dark_range_m=rng.uniform(60, 130),
        noise_m=rng.uniform(0.01, 0.028),
    )


def _invent_elevations_deg(rng: Generator, count: int, height_m: float) -> np.ndarray:
    top, bottom = pick(rng, FIELDS_OF_VIEW_DEG)
    evenly = np.linspace(0, 1, count)
    if top > 5 and rng.random() < 0.6:  # most beams near the horizon, and from a pole further down
        dense_from = rng.uniform(-9, -6) - height_m * (height_m > 3)
        return np.interp(evenly, (0, 0.15, 0.88, 1), (bottom, dense_from, 2, top))
    return np.interp(evenly, (0, 0.5, 1), (bottom, (top + bottom) / 2 + rng.uniform(0, 3), top))


def _pitch_deg(rng: Generator, lidar: Lidar, height_m: float) -> float:
    """Downwards, as far as an installer would turn it to see the road nearby."""
    if lidar.scan == "spinning" and (height_m < LEVEL_UP_TO_M or rng.random() < LEVEL_SHARE):
        return 0
    wanted = np.arctan2(height_m, rng.uniform(*GROUND_IN_VIEW_M))
    return float(np.clip(np.degrees(wanted + lidar.elevations()[-1]), 0, MOST_PITCH_DEG))


def _equip_vehicle(rng: Generator, spec: RandomLidars, rig: Rig) -> Rig:
    """Further sensors, the vehicle's own body, and the habits of whoever recorded with it."""
    roof = rig.lidars[0]
    height_m = -rig.ground_z_m
    lidars = list(rig.lidars)
    if roof.scan == "spinning" and roof.beam_count() <= 32 and rng.random() < spec.stacked_share:
        roll_deg = pick(rng, (0, 180))
        x, y, z = roof.position_m
        lidars.append(roof.replace(position_m=(x, y, z - STACK_M), rotation_deg=(180, 0, roll_deg)))
    is_car = CAR_ROOF_SENSOR_M[0] < height_m < CAR_ROOF_SENSOR_M[1]
    if is_car and rng.random() < spec.bumper_share:
        lidars += _bumper_lidars(rng, rig.ground_z_m)
    has_body = is_car and rng.random() < spec.body_share
    rig = rig.replace(
        lidars=lidars,
        body_height_m=height_m - rng.uniform(*ROOF_CLEARANCE_M) if has_body else rig.body_height_m,
        motion_compensated=rig.motion_compensated and rng.random() >= spec.uncompensated_share,
        tilt_deg=min(rig.tilt_deg * rng.lognormal(0, TILT_LOG_SPREAD * rig.variation), 45),
    )
    if rng.random() < spec.axle_origin_share:
        return _seen_from_axle(rng, rig)
    if roof.field_deg == 360 and len(lidars) == 1 and rng.random() < spec.turned_share:
        return rig.replace(forward_deg=pick(rng, (-90, 90)))
    return rig


def _bumper_lidars(rng: Generator, ground_z_m: float) -> list[Lidar]:
    model = pick(rng, DATA_SHEETS[pick(rng, ("beams16", "beams40"))])
    x, y, height_m = BUMPER_M
    return [
        model.replace(
            position_m=(x, side * y, ground_z_m + height_m),
            rotation_deg=(side * BUMPER_YAW_DEG, 0, 0),
            field_deg=BUMPER_FIELD_DEG,
        )
        for side in (-1, 1)
    ]


def _seen_from_axle(rng: Generator, rig: Rig) -> Rig:
    """The same rig, with its frames' origin at the rear axle."""
    shift = np.array([rng.uniform(*ROOF_AHEAD_OF_AXLE_M), 0, -rig.ground_z_m - pick(rng, AXLE_HEIGHTS_M)])
    lidars = [lidar.replace(position_m=tuple(lidar.position_m + shift)) for lidar in rig.lidars]
    return rig.replace(lidars=lidars, ground_z_m=rig.ground_z_m + shift[2])
