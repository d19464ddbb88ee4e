"""Training pairs, simulated or real, and batches of them."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.flow.motion import SceneMotion
from lidar_sim2real.flow.networks.base import Arrays, FlowNetwork
from lidar_sim2real.flow.pair import Observed, ScanPair
from lidar_sim2real.flow.simulated import IMAGE_SIZE, simulate_pairs
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.simulation.cache import FrameCache
from lidar_sim2real.simulation.config import Rig
from lidar_sim2real.simulation.sampling import pick_weighted

PAIRS_PER_BLOCK = 32
_MISSED_SHARE = 0.1
_BOX_ERRORS = (0.07, 0.07, 0.04, 0.15, 0.05, 0.05, 0.02)  # standard deviations of a box's seven values
_DATA_SETTINGS = {"site", "pairs_per_scene", "situations", "grid_share", "seed"}
_FIRST_VALIDATION_SCENE = 10**9  # far beyond the most scenes that a run may train on


class TrainingPair(NamedTuple):
    scans: Observed
    camera: Camera
    flow: np.ndarray  # (h, w, 2) at every STRIDE-th pixel, in full-size pixels; NaN where unknown


class PairSource(Protocol):
    provenance: Provenance
    notes: list[str]
    validation_count: int

    def inputs(self) -> list[object]:
        """For `reuse_key`: what decides the pairs that `draw` gives."""

    def draw(self, rng: np.random.Generator) -> list[TrainingPair]:
        """One or more pairs at random."""

    def validation_pair(self, index: int) -> TrainingPair:
        """A pair that `draw` never gives."""


@dataclass(frozen=True, eq=False)
class _CachedScans:
    motion: SceneMotion
    grids: np.ndarray


def _as_detected(labels: Boxes, rng: np.random.Generator, _points: np.ndarray) -> Boxes:
    """A stand-in for a detector, with misses and errors, so that the network depends on no detector's weights."""
    found = labels[rng.random(len(labels)) >= _MISSED_SHARE]
    return replace(found, values=rng.normal(found.values, _BOX_ERRORS))


class _PairScenes:
    """What geometry made of each pair is cached with it: that takes longer than a step of training."""

    def __init__(self, experiment: FlowExperiment) -> None:
        self._experiment = experiment
        meshes = [mesh.path for mesh in experiment.site.meshes]
        settings = experiment.model_dump(mode="json", include=_DATA_SETTINGS)
        self.key = reuse_key(_PairScenes, settings, meshes, Rig.load("kitti"))

    def __getitem__(self, index: int) -> list[TrainingPair]:
        arrays = self._cache.arrays(index, lambda: list(self._simulate(index)))
        per_pair = 3 + len(fields(SceneMotion))
        records = (arrays[start : start + per_pair] for start in range(0, len(arrays), per_pair))
        return [
            TrainingPair(_CachedScans(SceneMotion(*motion), grids), Camera(matrix, *IMAGE_SIZE), flow)
            for matrix, flow, grids, *motion in records
        ]

    @cached_property
    def _cache(self) -> FrameCache:
        return FrameCache(self.key)

    def _simulate(self, index: int) -> Iterator[np.ndarray]:
        experiment = self._experiment
        rng = np.random.default_rng([experiment.seed, index, 2])
        situation = pick_weighted(rng, experiment.situations)
        count = experiment.pairs_per_scene
        for pair in simulate_pairs(experiment.site, situation, experiment.seed, index, count, STRIDE):
            grid_only = rng.random() < experiment.grid_share
            scans = ScanPair(pair.first, pair.second, grid_only, detect=partial(_as_detected, pair.boxes, rng))
            yield from (pair.camera.matrix, pair.truth.flow.astype(np.float16), scans.grids.astype(np.float16))
            yield from astuple(scans.motion)


class SimulatedPairs:
    """The validation pairs are the same for every seed."""

    def __init__(self, experiment: FlowExperiment) -> None:
        self._experiment = experiment
        self._training = _PairScenes(experiment)
        self._validation = _PairScenes(experiment.replace(seed=0))
        self.validation_count = experiment.validation_pairs
        self.notes: list[str] = []
        settings = experiment.model_dump(mode="json", include=_DATA_SETTINGS | {"scenes"})
        self.provenance = Provenance(generator=settings, seeds=[experiment.seed])

    def inputs(self) -> list[object]:
        return [self._training.key, SimulatedPairs.draw]

    def draw(self, rng: np.random.Generator) -> list[TrainingPair]:
        return self._training[int(rng.integers(self._experiment.scenes))]

    def validation_pair(self, index: int) -> TrainingPair:
        scene, row = divmod(index, self._experiment.pairs_per_scene)
        return self._validation[_FIRST_VALIDATION_SCENE + scene][row]


class FlowBlocks:
    def __init__(self, source: PairSource, network: FlowNetwork, experiment: FlowExperiment) -> None:
        self._source = source
        self._experiment = experiment
        self._example: Callable[..., Arrays] = network.example  # a plain function, so workers get no weights
        self.batches_per_block = max(min(PAIRS_PER_BLOCK // experiment.batch_size, experiment.steps), 1)

    def __getitem__(self, index: int) -> list[Arrays]:
        rng = np.random.default_rng([self._experiment.seed, index, 3])
        count = self.batches_per_block * self._experiment.batch_size
        pairs: list[TrainingPair] = []
        while len(pairs) < count:
            pairs += self._source.draw(rng)
        rows = rng.permutation(len(pairs))[:count].reshape(self.batches_per_block, -1)
        batches = ([self._example(*pairs[row], rng) for row in batch] for batch in rows.tolist())
        return [tuple(map(np.stack, zip(*examples, strict=True))) for examples in batches]
