"""Numbered scenes from a mixture of simulations, kept on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.simulation.cache import FrameCache
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator, simulation_key
from lidar_sim2real.simulation.sampling import pick

_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1), however few are taken
# The view behind is the view ahead, turned; so sectors ahead and aside cover every bearing.
_SHARE_OF_SECTORS_ASIDE = 0.35
_WIDEST_BEARING = np.radians(135)


@dataclass(frozen=True, eq=False)
class SceneMixture:
    """What decides the frames of every scene."""

    simulations: Sequence[Simulation]
    shares: Sequence[float]  # of the scenes, for each simulation
    stream: int
    frames_per_scene: int
    densities: Sequence[float] = (1,)  # a scene keeps one of these shares of its rays
    sector_deg: float = 360  # of a vehicle's sweep
    channels: int = 4

    def source_of(self, index: int) -> int:
        """The row in `simulations` that makes this scene."""
        totals = np.cumsum(self.shares)
        return int(np.searchsorted(totals, index * _GOLDEN_RATIO % 1 * totals[-1], side="right"))

    def simulate(self, index: int) -> list[LabelledFrame]:
        """Unrelated frames, each with (N, channels) points and its boxes in the rig's axes."""
        generator = self._generators[self.source_of(index)]
        rng = np.random.default_rng([generator.simulation.seed, self.stream, index, 1])
        scene = generator.scene(index, self.stream, pick(rng, self.densities))
        half_width = np.radians(self.sector_deg) / 2 if scene.rig.mount == "vehicle" else np.pi
        # A sensor with a limited field has points only there.
        lidar = scene.rig.lidars[0]
        middle = np.radians(lidar.rotation_deg[0] if lidar.field_deg < 360 else scene.rig.forward_deg)
        widest = min(np.radians(lidar.field_deg) / 2, _WIDEST_BEARING)
        frames = []
        for _ in range(self.frames_per_scene):
            is_aside = rng.random() < _SHARE_OF_SECTORS_ASIDE
            bearing = middle + is_aside * rng.uniform(-1, 1) * max(widest - half_width, 0)
            frame = scene.scan(scene.snapshot(), (bearing - half_width, bearing + half_width))
            frames.append(LabelledFrame(np.ascontiguousarray(frame.points[:, : self.channels]), frame.boxes))
        return frames

    @cached_property
    def _generators(self) -> list[Generator]:
        return [Generator(simulation) for simulation in self.simulations]


class CachedScenes:
    """The first `cached` scenes are simulated only once for all runs with the same settings, files and simulator."""

    def __init__(self, mixture: SceneMixture, cached: int) -> None:
        self.mixture = mixture
        self.key = reuse_key(mixture, [simulation_key(simulation) for simulation in mixture.simulations])
        self._cached = cached

    def __getitem__(self, index: int) -> list[LabelledFrame]:
        if index < self._cached:
            return self._cache.frames(index, lambda: self.mixture.simulate(index))
        return self.mixture.simulate(index)

    @cached_property
    def _cache(self) -> FrameCache:
        return FrameCache(self.key)
