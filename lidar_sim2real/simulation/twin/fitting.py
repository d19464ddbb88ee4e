"""From unlabelled frames of a fixed site, and its rig's data sheet, to a stage and a rig that simulate it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.stage import Stage
from lidar_sim2real.simulation.twin.background import Background, Layer
from lidar_sim2real.simulation.twin.beams import FOUND_SCORE, locate, would_blind
from lidar_sim2real.simulation.twin.calibration import Calibration, sensors_xy
from lidar_sim2real.simulation.twin.patches import fit_patches
from lidar_sim2real.simulation.twin.sightings import Sightings
from lidar_sim2real.simulation.twin.survey import Bounds, Survey, crop, survey

_POINTS_TO_LOCATE = 300_000
_TILT_DEG, _VARIATION = 0.01, 0.2  # a mast sways and the weather changes, but this is one known rig


@dataclass(frozen=True, eq=False)
class Fit:
    stage: Stage
    rig: Rig
    background: Background
    example: np.ndarray  # one of the real frames, for pictures
    notes: list[str]


def fit_site(
    read_frames: Callable[[], Iterable[np.ndarray]], rig: Rig, bounds_m: Bounds | None = None, seed: int = 0
) -> Fit:
    """`read_frames` is called a second time if there are more frames than are kept in memory."""
    if rig.random:
        raise InputError("A twin needs the site's own sensors, not random ones. List them under `lidars`.")
    sample = survey(read_frames(), bounds_m)
    rig, missing = _locate_sensors(rig, sample, np.random.default_rng(seed))
    background = Background(sample, sensors_xy(rig))

    sightings = Sightings(sensors_xy(rig))
    for points in sample.frames if sample.stride == 1 else (crop(p, sample.bounds_m) for p in read_frames()):
        sightings.add(background.levelled(points[background.layers(points) >= Layer.STILL]))
    structure = [points[background.layers(points) == Layer.STRUCTURE] for points in sample.frames]
    pooled = np.concatenate(structure)
    firm = background.layers(pooled, fringe=False) == Layer.STRUCTURE
    patches = fit_patches(pooled[firm & ~would_blind(rig.lidars, pooled)], background.ground)

    simulation = Simulation(sensor=rig, seed=seed)
    simulation = simulation.replace(site=simulation.site.replace(bounds_m=sample.bounds_m))
    fit = Calibration(simulation, background, sample.frames, structure, patches, sightings.spots())
    overall_drop = partial(fit.correct_drop, by_sector=False)
    steps: list[Callable[[], None]] = [fit.correct_reach, overall_drop, *[fit.correct_scene] * 3]
    steps += [fit.correct_drop, fit.correct_density]
    for step in progress.track(steps, "Calibrating"):
        step()

    notes = [
        f"{lidar.name} at {lidar.position_m} m: pitch {lidar.rotation_deg[1]:.2f}°, roll {lidar.rotation_deg[2]:.2f}°, "
        f"drops {1 - share * (1 - lidar.drop_rate):.0%} of its rays, loses dark surfaces at {lidar.dark_range_m:.0f} m."
        for lidar, share in zip(fit.rig.lidars, fit.returning_shares(), strict=True)
    ]
    notes += [
        f"Left out {name}: its beams are not in these frames. Check its position and elevations." for name in missing
    ]
    ground_z_m = float(background.ground.at(sensors_xy(rig)).mean())
    rig = fit.rig.replace(tilt_deg=_TILT_DEG, variation=_VARIATION, ground_z_m=ground_z_m)
    return Fit(fit.stage, rig, background, sample.frames[0], notes)


def _locate_sensors(rig: Rig, sample: Survey, rng: np.random.Generator) -> tuple[Rig, list[str]]:
    """The rig with the sensors that were found, and the names of the others."""
    share = _POINTS_TO_LOCATE / sum(map(len, sample.frames))
    pooled = np.concatenate([points[rng.random(len(points)) < share] for points in sample.frames])
    located = [locate(lidar, pooled, rng) for lidar in rig.lidars]
    found = [lidar for lidar, score in located if score >= FOUND_SCORE]
    missing = [f"{lidar.name} at {lidar.position_m} m" for lidar, score in located if score < FOUND_SCORE]
    if len(found) <= len(missing):
        raise InputError(
            f"These frames don't fit the sensor given: they show no beams from {', '.join(missing)}. "
            "Give sensor= with each one's elevations, and its position in the frames' own axes to within 0.3 m."
        )
    return rig.replace(mount="fixed", lidars=found), missing
