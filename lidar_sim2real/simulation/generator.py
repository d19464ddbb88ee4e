"""The simulator's front door: numbered scenes, frames and sequences, each a pure function of config and seed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.provenance import InputFile, Provenance
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.user_meshes import load_user_meshes
from lidar_sim2real.simulation.config import LabelConvention, Rig, Simulation
from lidar_sim2real.simulation.scene import Scene, SimulatedFrame
from lidar_sim2real.simulation.sensor.random_rigs import draw_rig
from lidar_sim2real.simulation.world.procedural import draw_environment
from lidar_sim2real.simulation.world.traffic import PACE

# Scenes of different streams never coincide, whatever their numbers.
FRAMES, SEQUENCES, TRAINING, VALIDATION = range(4)
LOWEST_RATE_HZ = 0.01
HIGHEST_RATE_HZ = 1000
LONGEST_SEQUENCE_S = 3600
LONGEST_DRIVE_M = 5000
FURTHEST_SENSOR_M = 10_000  # rays are cast in float32


class Generator:
    """It reads the simulation's twin and meshes once, and can be sent to worker processes."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self._user_scenery, self._user_assets = load_user_meshes(simulation.site.meshes)
        self._twin = None
        if simulation.twin:
            from lidar_sim2real.simulation.twin.store import load_twin

            self._twin = load_twin(simulation.twin)

    def provenance(self) -> Provenance:
        """What stands behind these frames: the config, and whatever its twin and labels were fitted to."""
        record = Provenance(
            generator=self.simulation.model_dump(mode="json"),
            seeds=[self.simulation.seed],
            real_frames=list(self.simulation.labels.fitted_to),
            input_files={str(path): InputFile.of(path) for path in self.simulation.input_files()},
        )
        return record.including(self._twin.provenance) if self._twin else record

    def scene(self, index: int, stream: int = FRAMES, density: float = 1, drive_m: float = 0) -> Scene:
        """`density` keeps that share of the rays. `drive_m` lengthens the roads by so much."""
        if not 0 < density <= 1:
            raise InputError(f"density is a share of the rays, so it must be above 0 and at most 1, not {density}.")
        simulation = self.simulation
        rng = np.random.default_rng([simulation.seed, stream, index])
        if self._twin:
            rig = self._twin.rig
            environment = self._twin.environment
            simulation = simulation.replace(site=simulation.site.replace(bounds_m=self._twin.bounds_m))
        else:
            rig = draw_rig(rng, simulation.sensor)
            _check_near_origin(rig)
            environment = draw_environment(rng, simulation.site, rig, drive_m)
        if self._user_scenery:
            environment = replace(environment, mesh=Mesh.join([environment.mesh, *self._user_scenery]))
        return Scene(rng, simulation, environment, rig, self._user_assets, density)

    def frames(self, count: int, start: int = 0, density: float = 1) -> Iterator[SimulatedFrame]:
        """Unrelated frames, made as they are asked for. Frame n is the same whichever `start` it is reached from."""
        per_scene = self.simulation.site.frames_per_scene
        for number in range(start - start % per_scene, start + count):
            if number % per_scene == 0:
                scene = self.scene(number // per_scene, FRAMES, density)
            frame = scene.scan(scene.snapshot())
            if number >= start:
                yield frame

    def sequence(self, index: int, count: int, rate_hz: float = 10, density: float = 1) -> Iterator[SimulatedFrame]:
        """Consecutive frames of one scene, with lasting ids."""
        self.check_sequence(count, rate_hz)
        scene = self.scene(index, SEQUENCES, density, self._drive_m(count / rate_hz))
        return (scene.scan(moment) for moment in scene.moments(count, rate_hz))

    def check_sequence(self, count: int, rate_hz: float) -> None:
        """Refuse a sequence that lasts too long, or whose roads would be too large to build."""
        if not LOWEST_RATE_HZ <= rate_hz <= HIGHEST_RATE_HZ:
            raise InputError(f"rate_hz must be from {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}, not {rate_hz}.")
        if count < 0:
            raise InputError(f"A sequence can't have {count} frames.")
        site = self.simulation.site
        duration_s = count / rate_hz
        drive_m = self._drive_m(duration_s)
        if duration_s > LONGEST_SEQUENCE_S:
            excess: str | None = f"the limit is {LONGEST_SEQUENCE_S:,} s"
        elif drive_m > LONGEST_DRIVE_M:
            excess = f"the vehicle could cover {drive_m:,.0f} m, where the limit is {LONGEST_DRIVE_M:,} m"
        else:
            excess = site.excess(site.road_length_m + drive_m)
        if excess:
            raise InputError(
                f"A sequence of {count:,} frames at {rate_hz:g} Hz lasts {duration_s:,.0f} s, which is too long: "
                f"{excess}. Make shorter sequences, or raise the rate."
            )

    def _drive_m(self, duration_s: float) -> float:
        """The furthest that the rig can get."""
        if self._twin or self.simulation.sensor.mount == "fixed":
            return 0
        return duration_s * self.simulation.site.speed_m_s[1] * PACE[1]


def _check_near_origin(rig: Rig) -> None:
    reach_m = max(abs(rig.ground_z_m), np.abs([lidar.position_m for lidar in rig.lidars]).max())
    if reach_m > FURTHEST_SENSOR_M:
        raise InputError(
            f"The sensors or their ground lie {reach_m:,.0f} m from the rig's origin, where the roads are built, and "
            f"the limit is {FURTHEST_SENSOR_M:,} m. Only a twin can be fitted to a rig in map coordinates."
        )


def simulation_key(simulation: Simulation) -> str:
    """Changes with the settings, with the content of the twin and meshes, and with the simulator's code."""
    return reuse_key(simulation, simulation.input_files(), Generator, LabelConvention)
