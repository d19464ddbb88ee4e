"""Training pairs, simulated or real, and batches of them."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.flow.motion import SceneMotion
from lidar_sim2real.flow.networks.base import Arrays, FlowNetwork
from lidar_sim2real.flow.pair import Observed, ScanPair
from lidar_sim2real.flow.simulated import IMAGE_SIZE, simulate_pairs
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.simulation.cache import FrameCache
from lidar_sim2real.simulation.shapes.primitives import pick_weighted

PAIRS_PER_BLOCK = 32
_DATA_SETTINGS = {"site", "pairs_per_scene", "situations", "grid_share", "seed"}
_FIRST_VALIDATION_SCENE = 10**9


class TrainingPair(NamedTuple):
    scans: Observed
    camera: Camera
    flow: np.ndarray  # at every STRIDE-th pixel, in full-size pixels; NaN where unknown


class PairSource(Protocol):
    provenance: Provenance
    notes: list[str]

    def digest(self) -> str:
        """Of whatever decides the pairs besides the experiment's settings."""

    def draw(self, rng: np.random.Generator) -> list[TrainingPair]:
        """One or more pairs at random."""

    def validation(self) -> Iterator[TrainingPair]:
        """Pairs that `draw` never gives."""


@dataclass(frozen=True, eq=False)
class _Stored:
    motion: SceneMotion
    grids: np.ndarray


class SimulatedPairs:
    """What geometry made of each pair is cached with it: that takes longer than a step of training."""

    def __init__(self, experiment: FlowExperiment) -> None:
        self._experiment, self.notes = experiment, list[str]()
        settings = experiment.model_dump(mode="json", include=_DATA_SETTINGS | {"scenes"})
        self.provenance = Provenance(generator=settings, seeds=[experiment.seed])

    def digest(self) -> str:
        return hashlib.sha256(b"".join(mesh.path.read_bytes() for mesh in self._experiment.site.meshes)).hexdigest()

    def draw(self, rng: np.random.Generator) -> list[TrainingPair]:
        return self.scene(int(rng.integers(self._experiment.scenes)))

    def validation(self) -> Iterator[TrainingPair]:
        for number in range(self._experiment.validation_pairs):
            index, row = divmod(number, self._experiment.pairs_per_scene)
            yield self.scene(_FIRST_VALIDATION_SCENE + index)[row]

    def scene(self, index: int) -> list[TrainingPair]:
        arrays, size = self._cache.arrays(index, lambda: list(self._simulate(index))), 3 + len(fields(SceneMotion))
        records = (arrays[start : start + size] for start in range(0, len(arrays), size))
        return [
            TrainingPair(_Stored(SceneMotion(*motion), grids), Camera(matrix, *IMAGE_SIZE), flow)
            for matrix, flow, grids, *motion in records
        ]

    @cached_property
    def _cache(self) -> FrameCache:
        source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        settings = self._experiment.model_dump_json(include=_DATA_SETTINGS)
        return FrameCache(settings + self.digest() + hashlib.sha256(source).hexdigest())

    def _simulate(self, index: int) -> Iterator[np.ndarray]:
        experiment, rng = self._experiment, np.random.default_rng([self._experiment.seed, index, 2])
        situation = pick_weighted(rng, experiment.situations)
        for pair in simulate_pairs(
            experiment.site, situation, experiment.seed, index, experiment.pairs_per_scene, STRIDE
        ):
            scans = ScanPair(pair.first, pair.second, grid_only=rng.random() < experiment.grid_share)
            yield from (pair.camera.matrix, pair.truth.flow.astype(np.float16), scans.grids.astype(np.float16))
            yield from astuple(scans.motion)


class FlowBatches:
    def __init__(self, source: PairSource, network: FlowNetwork, experiment: FlowExperiment) -> None:
        self._source, self._experiment = source, experiment
        self._example: Callable[..., Arrays] = network.example  # a plain function, so workers get no weights
        self.steps_per_block = max(PAIRS_PER_BLOCK // experiment.batch_size, 1)

    def block(self, index: int) -> list[Arrays]:
        rng, size = np.random.default_rng([self._experiment.seed, index, 3]), self._experiment.batch_size
        pairs: list[TrainingPair] = []
        while len(pairs) < self.steps_per_block * size:
            pairs += self._source.draw(rng)
        rows = rng.permutation(len(pairs))[: self.steps_per_block * size].reshape(-1, size)
        batches = ([self._example(*pairs[row], rng) for row in batch] for batch in rows.tolist())
        return [tuple(map(np.stack, zip(*examples, strict=True))) for examples in batches]
