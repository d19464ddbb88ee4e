"""Training batches, streamed from the simulator."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Batch, prepare
from lidar_sim2real.detection.views import View
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.guard.labelled import LabelledSet, renamed
from lidar_sim2real.simulation.cache import FrameCache
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import TRAINING, Generator
from lidar_sim2real.simulation.shapes.primitives import pick, pick_weighted

_SCENES_PER_BLOCK = 12
_DATA_SETTINGS = {"simulation", "variants", "twin_share", "frames_per_scene", "sector_deg", "densities", "seed"}


def _simulations(experiment: DetectionExperiment) -> list[tuple[Simulation, float]]:
    main = experiment.simulation.replace(seed=experiment.simulation.seed + experiment.seed)
    procedural = main.replace(twin=None)
    rest = max(1 - sum(variant.share for variant in experiment.variants), 0)
    on_twin = experiment.twin_share if main.twin else 0
    variants = [(procedural.replace(sensor=v.sensor or main.sensor), v.share) for v in experiment.variants]
    return [(main, rest * on_twin), (procedural, rest * (1 - on_twin)), *variants]


class TrainingData:
    """A block is a few scenes' frames, each used `repeats` times, shuffled."""

    def __init__(
        self, experiment: DetectionExperiment, classes: Sequence[str], labelled: LabelledSet | None = None
    ) -> None:
        self.experiment, self.labelled = experiment, labelled
        self._classes, self._class_index = classes, {name: index for index, name in enumerate(classes)}
        uses = experiment.frames_per_scene * experiment.repeats
        self._scenes = min(_SCENES_PER_BLOCK, -(-experiment.steps * experiment.batch_size // uses))
        self._scenes = max(self._scenes, -(-experiment.batch_size // uses))
        self.steps_per_block = self._scenes * uses // experiment.batch_size

    @cached_property
    def _generators(self) -> dict[Generator, float]:
        return {Generator(simulation): share for simulation, share in _simulations(self.experiment)}

    @cached_property
    def _cache(self) -> FrameCache:
        return FrameCache(self.experiment.model_dump_json(include=_DATA_SETTINGS) + self.experiment.simulation.digest())

    def _simulated(self, index: int) -> list[LabelledFrame]:
        experiment, rng = self.experiment, np.random.default_rng([self.experiment.seed, 1, index])
        scene = pick_weighted(rng, self._generators).scene(index, TRAINING, pick(rng, experiment.densities))
        half = np.radians(experiment.sector_deg) / 2 if scene.rig.mount == "vehicle" else np.pi
        frames = []
        for _ in range(experiment.frames_per_scene):
            # The view behind is the view ahead, turned; so ahead and aside cover every bearing.
            middle = (rng.random() < 0.35) * rng.uniform(-1, 1) * max(np.pi * 0.75 - half, 0) * (half < np.pi)
            frame = scene.scan(scene.snapshot(), (middle - half, middle + half))
            frames.append(LabelledFrame(np.ascontiguousarray(frame.points[:, :3]), frame.boxes))
        return frames

    def _scene(self, index: int, rng: np.random.Generator) -> list[LabelledFrame]:
        if self.labelled and rng.random() < self.experiment.labelled_share:
            frames = [
                self.labelled[row] for row in rng.integers(len(self.labelled), size=self.experiment.frames_per_scene)
            ]
            return [LabelledFrame(frame.points, renamed(frame.boxes, self._classes)) for frame in frames]
        if index < self.experiment.cached_scenes:
            return self._cache.frames(index, lambda: self._simulated(index))
        return self._simulated(index)

    def _batch(self, frames: Sequence[LabelledFrame], rng: np.random.Generator) -> Batch:
        experiment, batch = self.experiment, Batch([], [], [], self.experiment.proposals, int(rng.integers(2**62)))
        for frame in frames:
            ahead = rng.normal(0, 0.08) + np.pi * (rng.random() < 0.3)
            turn = ahead if experiment.model.sensor_at_origin else rng.uniform(-np.pi, np.pi)
            view, kept = View(rng.random() < 0.5, turn, rng.uniform(0.975, 1.025)), rng.uniform(*experiment.thinning)
            points = (
                frame.points
                if kept >= 1
                else frame.points.compress(rng.random(len(frame.points), np.float32) < kept, axis=0)
            )
            classes = np.array([self._class_index.get(name, -1) for name in frame.boxes.names], np.int64)
            known = (classes >= 0) & (frame.boxes.values[:, 3:6] > 0).all(axis=1)
            batch.clouds.append(prepare(experiment.model, view.points(points)))
            batch.labels.append(view.boxes(frame.boxes.values[known]))
            batch.classes.append(classes[known])
        return batch

    def block(self, index: int) -> list[Batch]:
        rng = np.random.default_rng([self.experiment.seed, 2, index])
        frames = [frame for scene in range(self._scenes) for frame in self._scene(index * self._scenes + scene, rng)]
        order = np.concatenate([rng.permutation(len(frames)) for _ in range(self.experiment.repeats)])
        rows = order[: self.steps_per_block * self.experiment.batch_size].reshape(self.steps_per_block, -1)
        return [self._batch([frames[row] for row in batch], rng) for batch in rows]
