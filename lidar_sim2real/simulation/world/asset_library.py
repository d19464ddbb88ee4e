"""The road users' shapes that one scene draws on."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M, VARIANTS, road_user
from lidar_sim2real.simulation.assets.mesh import Asset
from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.world.environment import GROUP_KINDS, ActorGroup

_SHAPES_PER_SCENE = {
    "car": 14,
    "small_van": 3,
    "van": 4,
    "truck": 4,
    "bus": 1,
    "person": 16,
    "bicycle": 8,
    "motorcycle": 3,
}


class AssetLibrary:
    def __init__(self, rng: Generator, site: Site, user_assets: Sequence[Asset] = ()) -> None:
        """A kind's `user_assets` are as likely as all its procedural ones."""
        self.assets = [
            road_user(kind, int(number))
            for kind, count in _SHAPES_PER_SCENE.items()
            for number in rng.integers(VARIANTS, size=count)
        ]
        weights = [site.mix.get(asset.kind, 0) / _SHAPES_PER_SCENE[asset.kind] for asset in self.assets]
        weights += [
            site.mix.get(asset.kind, 0) / sum(other.kind == asset.kind for other in user_assets)
            for asset in user_assets
        ]
        self.assets += user_assets
        self.kinds = np.array([asset.kind for asset in self.assets])
        self.sizes = np.array([asset.size for asset in self.assets])
        self.stretches = np.array([site.stretch.get(asset.kind, (1, 1, 1)) for asset in self.assets])
        self.typical_sizes = np.array([TYPICAL_SIZE_M[asset.kind] for asset in self.assets]) * self.stretches
        self._totals = np.cumsum([np.isin(self.kinds, GROUP_KINDS[group]) * weights for group in ActorGroup], axis=1)

    def offers(self, groups: np.ndarray) -> np.ndarray:
        """(N,) whether the site's mix has a kind for each of these groups."""
        return self._totals[groups, -1] > 0

    def choose(self, rng: Generator, groups: np.ndarray) -> np.ndarray:
        """(N,) an asset's index for each of these offered groups."""
        totals = self._totals[groups]
        return (totals[:, :-1] <= rng.random((len(groups), 1)) * totals[:, -1:]).sum(axis=1)
