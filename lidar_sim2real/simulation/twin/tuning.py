"""Close the gap to the real frames by simulating, measuring both alike, and correcting by the ratio."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array, csr_array

from lidar_sim2real.processes import map_in_processes, map_in_threads
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.scene import Scene, SimulatedFrame
from lidar_sim2real.simulation.twin.background import Background
from lidar_sim2real.simulation.twin.beams import HOUSING_M, SECTORS, ReturnCounter, pose_of
from lidar_sim2real.simulation.twin.patches import Patches, ground_mesh
from lidar_sim2real.simulation.twin.terrain import CLEARANCE_M
from lidar_sim2real.simulation.twin.traffic import TrafficStatistics, rates_around
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment

Measurement = TypeVar("Measurement")

_SCENES = 3
_FRAMES_PER_SCENE = 6
_DENSITY_SCENES = 10  # the last step, so nothing later averages its luck out
_REACH_FACTORS = (0.35, 0.5, 0.7, 1, 1.4, 2)
_DENSITY_CELLS = 40  # along each side of the site
_POINT_STRIDE = 3
_LEAST_DROP = 0.005
_MAST_CLEARING_M = 2.4
_PARTY_SIZE = 2  # about how many people a spawn point brings
_PRIOR_RATE = 0.4  # a place with fewer road users in a frame mostly keeps its chance
_PRIOR_POINTS = 1.5  # a sector with fewer in a frame mostly follows its neighbours


class SimulatorTuner:
    """Each `correct_…` method simulates once and improves one part of `environment` or `rig`."""

    def __init__(
        self,
        simulation: Simulation,
        background: Background,
        frames: list[np.ndarray],
        structure: list[np.ndarray],
        patches: Patches,
        spawn_points: np.ndarray,
    ) -> None:
        self._simulation = simulation
        self._background = background
        self._patches = patches
        self._seeds = np.random.SeedSequence(simulation.seed)
        # Start from sensors that lose next to nothing, since `keep` can only take rays away.
        lidars = [s.replace(drop_rate=_LEAST_DROP, min_range_m=HOUSING_M) for s in simulation.sensor.lidars]
        self.rig = simulation.sensor.replace(lidars=lidars, tilt_deg=0, variation=0)
        self._count_returns = ReturnCounter(self.rig.lidars)
        self._real_by_ray, self._real_by_range = self._count_returns(frames)
        self._real_on_patches = patches.count(structure)
        self._real_rates = rates_around(spawn_points, spawn_points)
        self._real_density = np.mean(
            [np.bincount(self._density_cells(p), minlength=_DENSITY_CELLS**2) for p in frames], axis=0
        )
        self._keep = np.ones_like(self._real_by_ray)
        self._spawn_points = spawn_points.copy()
        self._most_chance = np.where(spawn_points["group"] == ActorGroup.PERSON, 1 / _PARTY_SIZE, 1)
        self._spawn_points["chance"] *= self._most_chance

    @property
    def environment(self) -> Environment:
        ground = self._background.ground
        mesh = Mesh.join([ground_mesh(ground), self._patches.mesh()])
        masts = [(x, y, 0, _MAST_CLEARING_M, _MAST_CLEARING_M, 1, 0) for x, y in sensors_xy(self.rig)]
        return Environment(mesh, ground, self._spawn_points, np.vstack([self._patches.obstacles(ground), masts]))

    def correct_scene(self) -> None:
        """How much the structure stops, and how busy the spawn points are, given that many road users are hidden."""
        traffic = TrafficStatistics(sensors_xy(self.rig))
        on_patches = np.zeros_like(self._real_on_patches)
        for scene_traffic, scene_on_patches in self._measure(self._traffic_and_patch_counts):
            traffic.merge(scene_traffic)
            on_patches += scene_on_patches / _SCENES
        self._patches = self._patches.corrected(self._real_on_patches, on_patches)
        ratio = (self._real_rates + _PRIOR_RATE) / (
            rates_around(self._spawn_points, traffic.spawn_points()) + _PRIOR_RATE
        )
        self._spawn_points["chance"] = np.minimum(
            self._spawn_points["chance"] * np.clip(ratio, 0.6, 1.5), self._most_chance
        )

    def _traffic_and_patch_counts(self, frames: Iterator[SimulatedFrame]) -> tuple[TrafficStatistics, np.ndarray]:
        traffic = TrafficStatistics(sensors_xy(self.rig))
        scenery = []
        for frame in frames:
            flattened = self._background.above_ground(frame.points)
            raised = flattened[:, 2] > CLEARANCE_M
            traffic.add(flattened[raised & (frame.owners >= 0)])
            scenery.append(frame.points[raised & (frame.owners < 0), :3])
        return traffic, self._patches.count(scenery)

    def correct_reach(self) -> None:
        """The range at which each sensor loses dark surfaces: the one whose fall-off with range fits best."""
        scene = Scene(np.random.default_rng(*self._seeds.spawn(1)), self._simulation, self.environment, self.rig)
        moments = [scene.snapshot() for _ in range(_FRAMES_PER_SCENE)]
        scanners = scene.scanners

        def frames_with(factor: float) -> list[np.ndarray]:
            scene.scanners = [
                replace(s, lidar=s.lidar.replace(dark_range_m=s.lidar.dark_range_m * factor)) for s in scanners
            ]
            return [scene.scan(moment).points for moment in moments]

        misfits = []
        for _, by_range in map_in_threads(self._count_returns, map(frames_with, _REACH_FACTORS)):
            simulated = by_range + 1
            real = self._real_by_range + 1
            # Dropping rays can thin a sensor out afterwards, but nothing can add to it.
            scale = np.minimum(real.sum(axis=1, keepdims=True) / simulated.sum(axis=1, keepdims=True), 1)
            misfits.append(np.abs(simulated * scale - real).sum(axis=1))
        factors = np.take(_REACH_FACTORS, np.argmin(misfits, axis=0))
        pairs = zip(self.rig.lidars, factors.tolist(), strict=True)
        self.rig = self.rig.replace(lidars=[lidar.replace(dark_range_m=lidar.dark_range_m * f) for lidar, f in pairs])

    def correct_drop(self, by_sector: bool = True) -> None:
        """The share of each beam's rays that return, in each direction or for a sensor as a whole."""
        real = self._real_by_ray
        by_scene = self._measure(lambda frames: self._count_returns([frame.points for frame in frames])[0])
        simulated = np.mean(list(by_scene), axis=0)
        ratio = (real.sum(axis=(1, 2), keepdims=True) + 1) / (simulated.sum(axis=(1, 2), keepdims=True) + 1)
        if by_sector:
            blurred = [
                ndimage.uniform_filter(n, (1, 3, 3), mode=("nearest", "nearest", "wrap")) for n in (real, simulated)
            ]
            for real_count, simulated_count in (blurred, (real, simulated)):
                ratio = (real_count + _PRIOR_POINTS * ratio) / (simulated_count + _PRIOR_POINTS)
        # Capping at 1 keeps chance's deficits and loses its surpluses, so each sensor's total is made up again.
        keep = self._keep * ratio
        rays = simulated / np.maximum(self._keep, 0.05)
        for _ in range(4):
            keep *= (real.sum(axis=(1, 2), keepdims=True) + 1) / (
                (rays * keep.clip(0, 1)).sum(axis=(1, 2), keepdims=True) + 1
            )
        self._set_keep(keep)

    def correct_density(self) -> None:
        """Even out what is left from place to place, by thinning the rays that end where there is too much.

        Where the simulation falls short with every ray kept, the rest is thinned to match, by a tenth at most.
        """
        shape = (self._real_density.size, self._keep.size)
        counts = sum(self._measure(self._counts_by_cell_and_ray, _DENSITY_SCENES), csr_array(shape))

        def blurred(density: np.ndarray) -> np.ndarray:
            """At two scales, so that a gap that can't be filled is made up close by."""
            grid = density.reshape(_DENSITY_CELLS, _DENSITY_CELLS)
            return np.array([ndimage.gaussian_filter(grid, cells, mode="constant").ravel() + 1 for cells in (0.8, 3)])

        real = blurred(self._real_density)
        keep = self._keep.ravel()
        points_per_ray = counts.sum(axis=0)
        reached = (blurred(counts.sum(axis=1)) / real)[1]
        share = np.clip(np.quantile(reached, 0.1, weights=real[1], method="inverted_cdf"), 0.9, 1)
        factors = np.ones(len(keep))
        for _ in range(30):
            wanted = (share * real / blurred(counts @ factors)).T @ (0.25, 0.75)
            factors *= (wanted @ counts + 1) / (points_per_ray + 1)
            factors = np.clip(factors, 0.6, np.minimum(1 / np.maximum(keep, 1e-3), 1.5))
        self._set_keep(self._keep * factors.reshape(self._keep.shape))

    def _counts_by_cell_and_ray(self, frames: Iterator[SimulatedFrame]) -> csr_array:
        """One scene's share of the points in a frame."""
        counts = coo_array((self._real_density.size, self._keep.size)).tocsr()
        to_sensors = np.array([np.linalg.inv(pose_of(lidar))[:2] for lidar in self.rig.lidars], np.float32)
        for frame in frames:
            points, sensors, rings = (column[::_POINT_STRIDE] for column in (frame.points, frame.sensors, frame.rings))
            x, y = np.einsum("nij,nj->in", to_sensors[sensors, :, :3], points[:, :3]) + to_sensors[sensors, :, 3].T
            sectors = ((np.arctan2(y, x) / (2 * np.pi) + 0.5) * SECTORS).astype(int) % SECTORS
            rays = np.ravel_multi_index((sensors, rings, sectors), self._keep.shape)
            weights = np.full(len(rays), _POINT_STRIDE / (_DENSITY_SCENES * _FRAMES_PER_SCENE))
            counts += coo_array((weights, (self._density_cells(points), rays)), counts.shape)
        return counts

    def _density_cells(self, points: np.ndarray) -> np.ndarray:
        """Each point's cell in a coarse grid over the site."""
        low, high = np.reshape(self._background.bounds_m, (2, 3))[:, :2]
        cells = ((points[:, :2] - low) * (_DENSITY_CELLS / (high - low + 1e-3))).astype(int).clip(0, _DENSITY_CELLS - 1)
        return cells[:, 0] * _DENSITY_CELLS + cells[:, 1]

    def _set_keep(self, keep: np.ndarray) -> None:
        self._keep = keep.clip(0, 1)
        pairs = zip(self.rig.lidars, self._keep.round(3).tolist(), strict=True)
        self.rig = self.rig.replace(
            lidars=[lidar.replace(keep=rows[: len(lidar.elevations())]) for lidar, rows in pairs]
        )

    def returning_shares(self) -> np.ndarray:
        """For each sensor, the mean of its `keep` table over the rays that have something to hit."""
        rays = self._real_by_ray / np.maximum(self._keep, 0.05)
        return self._real_by_ray.sum(axis=(1, 2)) / np.maximum(rays.sum(axis=(1, 2)), 1e-9)

    def _measure(
        self, measure: Callable[[Iterator[SimulatedFrame]], Measurement], scenes: int = _SCENES
    ) -> Iterator[Measurement]:
        """Of the frames of each of some new scenes. Each has its own seed, so the number of cores changes nothing."""
        environment = self.environment

        def measure_scene(seed: np.random.SeedSequence) -> Measurement:
            scene = Scene(np.random.default_rng(seed), self._simulation, environment, self.rig)
            return measure(scene.scan(scene.snapshot()) for _ in range(_FRAMES_PER_SCENE))

        return map_in_processes(measure_scene, self._seeds.spawn(scenes))


def sensors_xy(rig: Rig) -> np.ndarray:
    """(sensors, 2) where each stands."""
    return np.array([lidar.position_m[:2] for lidar in rig.lidars])
