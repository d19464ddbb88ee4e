"""Close the gap to the real frames by simulating, measuring both alike, and correcting by the ratio."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.mesh import Mesh
from lidar_sim2real.simulation.scene import Scene, SimulatedFrame
from lidar_sim2real.simulation.stage import Group, Stage
from lidar_sim2real.simulation.twin.background import Background
from lidar_sim2real.simulation.twin.beams import Tally
from lidar_sim2real.simulation.twin.patches import Patches, ground_mesh
from lidar_sim2real.simulation.twin.sightings import Sightings, rates
from lidar_sim2real.simulation.twin.survey import CLEARANCE_M

_SCENES, _FRAMES_PER_SCENE = 3, 6
_REACH_FACTORS = (0.35, 0.5, 0.7, 1, 1.4, 2)
_MAST_CLEARING_M = 1.6
_PARTY_SIZE = 2  # about how many people a spot brings
_PRIOR_POINTS = 1.5  # a sector with fewer in a frame mostly follows its neighbours


class Calibration:
    """Each `correct_…` method simulates once and improves one part of `stage` or `rig`."""

    def __init__(
        self,
        simulation: Simulation,
        background: Background,
        frames: list[np.ndarray],
        structure: list[np.ndarray],
        patches: Patches,
        spots: np.ndarray,
    ) -> None:
        self._simulation, self._background, self._patches = simulation, background, patches
        self._rng = np.random.default_rng(simulation.seed)
        self.rig = simulation.sensor.replace(tilt_deg=0, variation=0)
        self._tally = Tally(self.rig.lidars)
        self._real_by_ray, self._real_by_range = self._tally(frames)
        self._real_on_patches, self._real_rates = patches.count(structure), rates(spots)
        self._keep = np.ones_like(self._real_by_ray)
        self._spots = spots.copy()
        self._spots["chance"][spots["group"] == Group.PERSON] /= _PARTY_SIZE

    @property
    def stage(self) -> Stage:
        ground = self._background.ground
        mesh = Mesh.join([ground_mesh(ground), self._patches.mesh()])
        masts = [(x, y, 0, _MAST_CLEARING_M, _MAST_CLEARING_M, 1, 0) for x, y in sensors_xy(self.rig)]
        return Stage(mesh, ground, self._spots, np.vstack([self._patches.obstacles(ground), masts]))

    def correct_scene(self) -> None:
        """How much the structure stops, and how busy the spots are, given that many road users are hidden."""
        sightings, scenery = Sightings(sensors_xy(self.rig)), []
        for frame in self._simulate():
            levelled = self._background.levelled(frame.points)
            raised = levelled[:, 2] > CLEARANCE_M
            sightings.add(levelled[raised & (frame.owners >= 0)])
            scenery.append(frame.points[raised & (frame.owners < 0), :3])
        self._patches = self._patches.corrected(self._real_on_patches, self._patches.count(scenery))
        ratio = np.clip((self._real_rates + 1) / (rates(sightings.spots()) + 1), 0.7, 1.4)
        self._spots["chance"] = np.minimum(self._spots["chance"] * ratio[self._spots["group"]], 1)

    def correct_reach(self) -> None:
        """The range at which each sensor loses dark surfaces: the one whose fall-off with range fits best."""
        scene, misfits = self._scene(), []
        moments, scanners = [scene.snapshot() for _ in range(_FRAMES_PER_SCENE)], scene.scanners
        for factor in _REACH_FACTORS:
            scene.scanners = [
                replace(s, lidar=s.lidar.replace(dark_range_m=s.lidar.dark_range_m * factor)) for s in scanners
            ]
            simulated, real = (
                self._tally([scene.scan(moment).points for moment in moments])[1] + 1,
                self._real_by_range + 1,
            )
            scale = real.sum(axis=1, keepdims=True) / simulated.sum(axis=1, keepdims=True)
            misfits.append(np.abs(simulated * scale - real).sum(axis=1))
        factors = np.take(_REACH_FACTORS, np.argmin(misfits, axis=0))
        pairs = zip(self.rig.lidars, factors.tolist(), strict=True)
        self.rig = self.rig.replace(lidars=[lidar.replace(dark_range_m=lidar.dark_range_m * f) for lidar, f in pairs])

    def correct_drop(self, by_sector: bool = True) -> None:
        """The share of each beam's rays that return, in each direction or for a sensor as a whole."""
        real, simulated = self._real_by_ray, self._tally([frame.points for frame in self._simulate()])[0]
        ratio = (real.sum(axis=(1, 2), keepdims=True) + 1) / (simulated.sum(axis=(1, 2), keepdims=True) + 1)
        if by_sector:
            blurred = [
                ndimage.uniform_filter(n, (1, 3, 3), mode=("nearest", "nearest", "wrap")) for n in (real, simulated)
            ]
            for real_count, simulated_count in (blurred, (real, simulated)):
                ratio = (real_count + _PRIOR_POINTS * ratio) / (simulated_count + _PRIOR_POINTS)
        self._keep = np.clip(self._keep * ratio, 0, 1)
        pairs = zip(self.rig.lidars, self._keep.round(3).tolist(), strict=True)
        self.rig = self.rig.replace(
            lidars=[lidar.replace(keep=keep[: len(lidar.elevations())]) for lidar, keep in pairs]
        )

    def returning_shares(self) -> np.ndarray:
        """For each sensor, the mean of its `keep` table over the rays that have something to hit."""
        rays = self._real_by_ray / np.maximum(self._keep, 0.05)
        return self._real_by_ray.sum(axis=(1, 2)) / np.maximum(rays.sum(axis=(1, 2)), 1e-9)

    def _scene(self) -> Scene:
        return Scene(self._rng, self._simulation, self.stage, self.rig)

    def _simulate(self) -> Iterator[SimulatedFrame]:
        for _ in range(_SCENES):
            scene = self._scene()
            yield from (scene.scan(scene.snapshot()) for _ in range(_FRAMES_PER_SCENE))


def sensors_xy(rig: Rig) -> np.ndarray:
    return np.array([lidar.position_m[:2] for lidar in rig.lidars])
