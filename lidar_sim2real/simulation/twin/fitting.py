"""From unlabelled frames of a fixed site to an environment and a rig that simulate it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.points import Bounds
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.processes import map_in_processes
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.simulation.config import Lidar, Rig, Simulation
from lidar_sim2real.simulation.twin.background import Background, PointClass
from lidar_sim2real.simulation.twin.beams import on_housings
from lidar_sim2real.simulation.twin.patches import fit_patches
from lidar_sim2real.simulation.twin.rig_fitting import fit_rig
from lidar_sim2real.simulation.twin.site_frames import SiteFrames, read_site, sample_site
from lidar_sim2real.simulation.twin.store import Twin, load_twin
from lidar_sim2real.simulation.twin.traffic import TrafficStatistics
from lidar_sim2real.simulation.twin.tuning import SimulatorTuner, sensors_xy

_SCENE_CORRECTIONS = 3
# A mast sways and the weather changes, but this is one known rig.
_TILT_DEG = 0.01
_VARIATION = 0.2


@dataclass(frozen=True, eq=False)
class FittedTwin:
    twin: Twin
    example: np.ndarray  # (N, 3) one of the real frames in the twin's axes, for pictures
    notes: list[str]


def fit_twin(
    files: Sequence[FrameFile],
    guard: Guard,
    rig: Rig | None,
    bounds_m: Bounds | None = None,
    seed: int = 0,
    reuse_from: Path | None = None,
) -> FittedTwin:
    """A twin of the frames that the guard admits. `rig` and `bounds_m` are in the frames' own axes.

    Without a rig, a single sensor is found from the frames.
    The twin in the folder `reuse_from` is taken instead, if the same code fitted it to the same frames and settings.
    """
    if rig and rig.random:
        raise InputError("A twin needs the site's own sensors, not random ones. List them under `lidars`.")
    bounds_m = bounds_m or (guard.kit.range_m if guard.kit else None)
    site, records = read_site(files, guard, bounds_m, "calibration")
    provenance = Provenance(seeds=[seed], real_frames=list(records.values()))
    key = reuse_key(sample_site, fit_site, provenance, rig, Simulation(sensor=rig, seed=seed), bounds_m)
    with suppress(InputError):
        if reuse_from and (earlier := load_twin(reuse_from)).reuse_key == key:
            notes = [*guard.notes, f"{reuse_from} was already fitted to these frames."]
            return FittedTwin(earlier, site.frames[0], notes)

    every_frame = (site.level(file.read()) for file in progress.track(records, "Counting traffic"))
    twin, notes = fit_site(site, site.frames if site.is_whole else every_frame, rig, seed)
    return FittedTwin(replace(twin, provenance=provenance, reuse_key=key), site.frames[0], [*guard.notes, *notes])


def fit_site(
    site: SiteFrames, every_frame: Iterable[np.ndarray], given: Rig | None, seed: int = 0
) -> tuple[Twin, list[str]]:
    """The twin, and notes on its sensors. `site` gives the scenery, and `every_frame`, in its axes, the traffic."""
    rig, rig_notes = fit_rig(given, site, seed)
    background = Background(site, sensors_xy(rig))

    def traffic_in(points: np.ndarray) -> TrafficStatistics:
        seen = TrafficStatistics(sensors_xy(rig))
        seen.add(background.above_ground(points[background.classify(points) >= PointClass.STILL]))
        return seen

    traffic = TrafficStatistics(sensors_xy(rig))
    for seen in map_in_processes(traffic_in, every_frame):
        traffic.merge(seen)
    structure = [points[background.classify(points) == PointClass.STRUCTURE] for points in site.frames]
    pooled = np.concatenate(structure)
    firm = background.classify(pooled, fringe=False) == PointClass.STRUCTURE
    patches = fit_patches(pooled[firm & ~on_housings(rig.lidars, pooled)], background.ground)

    simulation = Simulation(sensor=rig, seed=seed)
    simulation = simulation.replace(site=simulation.site.replace(bounds_m=site.bounds_m))
    tuner = SimulatorTuner(simulation, background, site.frames, structure, patches, traffic.spawn_points())
    steps: list[Callable[[], None]] = [
        tuner.correct_reach,
        partial(tuner.correct_drop, by_sector=False),
        *[tuner.correct_scene] * _SCENE_CORRECTIONS,
        tuner.correct_drop,
        tuner.correct_density,
    ]
    for step in progress.track(steps, "Calibrating"):
        step()

    sensors = zip(tuner.rig.lidars, tuner.returning_shares(), strict=True)
    notes = [_sensor_note(lidar, share, site.levelling) for lidar, share in sensors]
    ground_z_m = float(background.ground.at(sensors_xy(rig)).mean())
    rig = tuner.rig.replace(tilt_deg=_TILT_DEG, variation=_VARIATION, ground_z_m=ground_z_m)
    return Twin(tuner.environment, rig, site.bounds_m, site.levelling), [*rig_notes, *notes]


def _sensor_note(lidar: Lidar, returning_share: float, levelling: Levelling) -> str:
    """With its position in the frames' own axes, and its tilt in the level ones."""
    position_m = tuple(levelling.frame_points(np.array([lidar.position_m]))[0].round(3).tolist())
    _, pitch, roll = lidar.rotation_deg
    dropped = 1 - returning_share * (1 - lidar.drop_rate)
    return (
        f"{lidar.name} at {position_m} m: pitch {pitch:.2f}°, roll {roll:.2f}°, "
        f"drops {dropped:.0%} of its rays, loses dark surfaces at {lidar.dark_range_m:.0f} m."
    )
