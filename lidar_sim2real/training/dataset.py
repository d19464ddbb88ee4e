"""The simulator as a torch data set, for a training loop of one's own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import TRAINING
from lidar_sim2real.training.scenes import CachedScenes, SceneMixture

Sample = dict[str, Tensor]


class SimulatedDataset(Dataset[Sample]):
    """`count` labelled frames. Each depends on its index alone, whatever the order and the number of workers.

    An item holds `points`, (N, 4) float32 x, y, z and reflectivity, `boxes`, (M, 7) float32 x, y, z, length, width,
    height and heading, and `labels`, (M,) int64 rows of `classes`. All are in the rig's axes, in metres and radians.

    A scene takes far longer to build than to scan, so all its frames are made at once and kept in the scene cache.
    `density` is the share of the rays that is cast.
    """

    def __init__(self, simulation: Simulation, count: int, density: float = 1) -> None:
        if count < 1 or not 0 < density <= 1:
            raise InputError(f"count must be at least 1, and density in (0, 1]; they are {count} and {density}.")
        self.classes = simulation.labels.classes()
        self._count = count
        self._scene_count = math.ceil(count / simulation.site.frames_per_scene)
        frames_per_scene = math.ceil(count / self._scene_count)
        mixture = SceneMixture([simulation], [1], TRAINING, frames_per_scene, [density])
        self._scenes = CachedScenes(mixture, self._scene_count)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Sample:
        # Neighbours lie in different scenes, so a batch is varied, and workers don't simulate the same scene.
        row, scene = divmod(range(self._count)[index], self._scene_count)
        frame = self._scenes[scene][row]
        return {
            "points": torch.tensor(frame.points),
            "boxes": torch.tensor(frame.boxes.values, dtype=torch.float32),
            "labels": torch.tensor([self.classes.index(name) for name in frame.boxes.names], dtype=torch.int64),
        }

    @staticmethod
    def collate(samples: Sequence[Sample]) -> dict[str, list[Tensor]]:
        """A loader's `collate_fn`. Frames differ in size, so each key holds a list."""
        return {key: [sample[key] for sample in samples] for key in samples[0]}
