"""The rig that recorded a site: the one given with each sensor located, or a single one found from the frames."""

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import yaw_pitch_roll_of
from lidar_sim2real.simulation.config import Lidar, Rig
from lidar_sim2real.simulation.twin.beams import FOUND_SCORE, locate, pose_of
from lidar_sim2real.simulation.twin.lone_sensor import find_lidar
from lidar_sim2real.simulation.twin.site_frames import SiteFrames

KNOWN_RIG = "lumpi"  # whose frames need no `sensor=`, although it has several sensors
_POINTS_TO_LOCATE = 300_000


def fit_rig(rig: Rig | None, site: SiteFrames, seed: int) -> tuple[Rig, list[str]]:
    """The rig in the site's level axes, and notes on what was found or left out."""
    if rig is None:
        return _found_rig(site, seed)
    located, missing = _located(rig, site, seed)
    if located is None:
        raise InputError(
            f"These frames don't fit the sensor given: they show no beams from {', '.join(missing)}. "
            "Give sensor= (in `submit`, simulation.sensor=) with each one's elevations, and its position in the "
            "frames' own axes to within 0.3 m. For a single sensor, `twin` needs no sensor=."
        )
    return located, _left_out(missing)


def _found_rig(site: SiteFrames, seed: int) -> tuple[Rig, list[str]]:
    rng = np.random.default_rng(seed)
    if lidar := find_lidar(site.frames, _pooled(site, rng), site.levelling.pose, rng):
        top_deg, bottom_deg = np.degrees(lidar.elevations()[[0, -1]])
        note = (
            f"Found one sensor in the frames, with {lidar.beam_count()} beams from {bottom_deg:.1f}° to "
            f"{top_deg:.1f}°, {lidar.steps_per_turn} steps a turn and a field of {lidar.field_deg:g}°."
        )
        return Rig(mount="fixed", lidars=(lidar,)), [note]
    located, missing = _located(Rig.load(KNOWN_RIG), site, seed)
    if located is None:
        raise InputError(
            "The points of these frames don't lie on the beams of one fixed sensor. If several sensors were merged, "
            "give one sensor's frames, or sensor= with a YAML file of each one's position and elevations. "
            "A sensor without fixed beams, such as a Livox, needs such a file too, with `scan: rosette`."
        )
    return located, [f"The frames fit sensor={KNOWN_RIG}.", *_left_out(missing)]


def _located(rig: Rig, site: SiteFrames, seed: int) -> tuple[Rig | None, list[str]]:
    """The rig with the sensors that were found, if most were, and the names of the others."""
    rng = np.random.default_rng(seed)
    pooled = _pooled(site, rng)
    found = []
    missing = []
    for lidar in rig.lidars:
        levelled = _levelled(lidar, site.levelling)
        if lidar.scan == "rosette":  # which leaves no cones to locate it by
            found.append(levelled)
            continue
        located, score = locate(levelled, pooled, rng)
        if score >= FOUND_SCORE:
            found.append(located)
        else:
            missing.append(f"{lidar.name} at {lidar.position_m} m")
    return rig.replace(mount="fixed", lidars=found) if len(found) > len(missing) else None, missing


def _pooled(site: SiteFrames, rng: np.random.Generator) -> np.ndarray:
    share = _POINTS_TO_LOCATE / sum(map(len, site.frames))
    return np.concatenate([points[rng.random(len(points)) < share] for points in site.frames])


def _levelled(lidar: Lidar, levelling: Levelling) -> Lidar:
    if levelling.is_identity:
        return lidar
    pose = levelling.pose @ pose_of(lidar)
    return lidar.replace(position_m=pose[:3, 3].tolist(), rotation_deg=np.degrees(yaw_pitch_roll_of(pose)).tolist())


def _left_out(names: list[str]) -> list[str]:
    return [f"Left out {name}: its beams are not in these frames. Check its position and elevations." for name in names]
