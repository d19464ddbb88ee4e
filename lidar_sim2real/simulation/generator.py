"""The simulator's front door: numbered scenes, frames and sequences, each a pure function of config and seed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.user_meshes import load_user_meshes
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.scene import Scene, SimulatedFrame
from lidar_sim2real.simulation.sensor.rays import draw_rig
from lidar_sim2real.simulation.world.procedural import draw_environment

# Scenes of different streams never coincide, whatever their numbers.
FRAMES, SEQUENCES, TRAINING = range(3)


class Generator:
    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self._own_scenery, self._own_assets = load_user_meshes(simulation.site.meshes)
        self._twin = None
        if simulation.twin:
            from lidar_sim2real.simulation.twin.store import load_twin

            self._twin = load_twin(simulation.twin)

    def provenance(self) -> Provenance:
        """What stands behind these frames: the config, and whatever its twin and labels were fitted to."""
        simulation = self.simulation
        config, fitted_to = simulation.model_dump(mode="json"), list(simulation.labels.fitted_to)
        record = Provenance(generator=config, seeds=[simulation.seed], real_frames=fitted_to)
        return record.including(self._twin.provenance) if self._twin else record

    def scene(self, index: int, stream: int = FRAMES, density: float = 1, drive_s: float = 0) -> Scene:
        """`density` keeps that share of the rays. `drive_s` makes the roads long enough for so long a drive."""
        simulation = self.simulation
        rng = np.random.default_rng([simulation.seed, stream, index])
        if self._twin:
            environment, rig = self._twin.stage, self._twin.rig
            simulation = simulation.replace(site=simulation.site.replace(bounds_m=self._twin.bounds_m))
        else:
            rig = draw_rig(rng, simulation.sensor)
            drive_m = drive_s * simulation.site.speed_m_s[1] * 1.15 * (rig.mount == "vehicle")
            environment = draw_environment(rng, simulation.site, rig, drive_m)
        if self._own_scenery:
            environment = replace(environment, mesh=Mesh.join([environment.mesh, *self._own_scenery]))
        return Scene(rng, simulation, environment, rig, self._own_assets, density)

    def frames(self, count: int, start: int = 0, density: float = 1) -> Iterator[SimulatedFrame]:
        """Unrelated frames. Frame n is the same whichever `start` it is reached from."""
        per_scene = self.simulation.site.frames_per_scene
        for number in range(start - start % per_scene, start + count):
            if number % per_scene == 0:
                scene = self.scene(number // per_scene, FRAMES, density)
            frame = scene.scan(scene.snapshot())
            if number >= start:
                yield frame

    def sequence(self, index: int, count: int, rate_hz: float = 10, density: float = 1) -> Iterator[SimulatedFrame]:
        """Consecutive frames of one scene, with lasting ids."""
        if rate_hz <= 0:
            raise InputError(f"rate_hz must be above 0, not {rate_hz}.")
        scene = self.scene(index, SEQUENCES, density, count / rate_hz)
        return (scene.scan(moment) for moment in scene.moments(count, rate_hz))
