"""The road users' shapes that one scene draws on."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.random import Generator

from lidar_sim2real.kinds import Kind
from lidar_sim2real.simulation.assets.catalogue import ROAD_USER_VARIANTS, road_user
from lidar_sim2real.simulation.assets.fleets import FLEETS, STATIONARY
from lidar_sim2real.simulation.assets.mesh import Asset
from lidar_sim2real.simulation.config import Region, Site
from lidar_sim2real.simulation.sampling import pick_weighted
from lidar_sim2real.simulation.world.environment import GROUP_KINDS, ActorGroup

_SHAPES_PER_SCENE: dict[Kind, int] = {
    "car": 18,
    "small_van": 2,
    "van": 3,
    "truck": 4,
    "bus": 1,
    "person": 20,
    "bicycle": 6,
    "motorcycle": 4,
}


def _draw_names(rng: Generator, site: Site) -> list[str]:
    """The scene's shapes, from one region's fleet."""
    column = get_args(Region).index(pick_weighted(rng, site.regions))
    names = []
    for kind, count in _SHAPES_PER_SCENE.items():
        weights = {name: by_region[column] for name, by_region in FLEETS[kind].items()}
        names += [pick_weighted(rng, weights) for _ in range(count)]
    return names


class AssetLibrary:
    def __init__(self, rng: Generator, site: Site, user_assets: Sequence[Asset] = ()) -> None:
        """A kind's `user_assets` are as likely as all its procedural ones."""
        names = _draw_names(rng, site)
        self.assets = [road_user(name, int(rng.integers(ROAD_USER_VARIANTS[name]))) for name in names]
        weights = [site.mix.get(asset.kind, 0) / _SHAPES_PER_SCENE[asset.kind] for asset in self.assets]
        weights += [
            site.mix.get(asset.kind, 0) / sum(other.kind == asset.kind for other in user_assets)
            for asset in user_assets
        ]
        self.assets += user_assets
        self.kinds = np.array([asset.kind for asset in self.assets])
        self.sizes = np.array([asset.size for asset in self.assets])
        self.stretches = np.array([site.stretch.get(asset.kind, (1, 1, 1)) for asset in self.assets])
        shares = np.array([np.isin(self.kinds, GROUP_KINDS[group]) * weights for group in ActorGroup])
        can_move = [name not in STATIONARY for name in names] + [True] * len(user_assets)
        self._totals = np.cumsum([shares * can_move, shares], axis=2)

    def offers(self, groups: np.ndarray) -> np.ndarray:
        """(N,) whether the site's mix has a kind for each of these groups."""
        return self._totals[0, groups, -1] > 0

    def choose(self, rng: Generator, groups: np.ndarray, at_rest: np.ndarray | bool = False) -> np.ndarray:
        """(N,) an asset's index for each of these offered groups. Only those `at_rest` may sit or stoop."""
        totals = self._totals[np.asarray(at_rest, int), groups]
        return (totals[:, :-1] <= rng.random((len(groups), 1)) * totals[:, -1:]).sum(axis=1)
