"""A detector's training batches: simulated frames and any labelled ones, augmented and shuffled."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from lidar_sim2real.detection.augmentations import Augmentation, RandomThinning, with_ground_errors
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.experiment import MOST_USES_PER_BLOCK, DetectionExperiment
from lidar_sim2real.detection.objects import with_scaled_vehicles
from lidar_sim2real.detection.preprocessing import Preprocessor
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import LabelledFrame, renamed
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints, tolerate_odd_frames
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.simulation.generator import TRAINING
from lidar_sim2real.training.scenes import CachedScenes, SceneMixture

_SCENES_PER_BLOCK = 12
_FRAMES_CHECKED_FIRST = 10


def training_mixture(experiment: DetectionExperiment) -> SceneMixture:
    """The first simulation is the main one, with the twin if there is one."""
    main = experiment.simulation.replace(seed=experiment.simulation.seed + experiment.seed)
    procedural = main.replace(twin=None)
    variants = [procedural.replace(sensor=variant.sensor or main.sensor) for variant in experiment.variants]
    variant_shares = [variant.share for variant in experiment.variants]
    rest = max(1 - sum(variant_shares), 0)
    twin_share = experiment.twin_share if main.twin else 0
    return SceneMixture(
        simulations=[main, procedural, *variants],
        shares=[rest * twin_share, rest * (1 - twin_share), *variant_shares],
        stream=TRAINING,
        frames_per_scene=experiment.frames_per_scene,
        densities=experiment.densities,
        sector_deg=experiment.sector_deg,
        channels=3 + experiment.model.extra_channels,
    )


def build_augmentations(experiment: DetectionExperiment, spec: NetworkSpec) -> list[Augmentation]:
    built = {name: part.build() for name, part in experiment.augmentations.items() if part}
    for name, augmentation in built.items():
        if not isinstance(augmentation, Augmentation):
            raise InputError(f"augmentations.{name} must name a subclass of {Augmentation.__module__}.Augmentation.")
        augmentation.setup(spec)
    return [*built.values(), RandomThinning(*experiment.thinning)]


class LevelledFrames:
    """A labelled set as a network sees it: in level axes, and in the network's classes.

    With `true_sizes`, vehicles that the layout knows to be too small or large get their real size.
    """

    def __init__(
        self, frames: LabelledSet, class_kinds: Mapping[str, str], sensor_at_origin: bool, true_sizes: bool = False
    ) -> None:
        self.frames = frames
        self._vehicle_factor = 1 / frames.source.vehicle_scale if true_sizes else 1
        self._class_kinds = class_kinds
        self._sensor_at_origin = sensor_at_origin
        # Wrong units or axes should end a run before it starts.
        rows = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_CHECKED_FIRST, dtype=int))
        list(tolerate_odd_frames(self.read(row) for row in rows))

    def __len__(self) -> int:
        return len(self.frames)

    def read(self, index: int) -> tuple[LabelledFrame, Levelling] | ImplausiblePoints:
        """An odd frame, such as a covered sensor's, gives its refusal."""
        frame = self.frames[index]
        try:
            levelling = find_levelling(frame.points, self._sensor_at_origin)
        except ImplausiblePoints as error:
            return ImplausiblePoints(f"{self.frames.files[index].frame.path}: {error}")
        boxes = renamed(levelling.to_level(frame.boxes), self._class_kinds)
        frame = LabelledFrame(levelling.points(frame.points), boxes)
        if self._vehicle_factor != 1:
            frame = with_scaled_vehicles(frame, self._vehicle_factor)
        return frame, levelling

    def draw(self, rng: np.random.Generator) -> LabelledFrame:
        while isinstance(result := self.read(int(rng.integers(len(self)))), ImplausiblePoints):
            pass
        return result[0]


class DetectionBlocks:
    """A block is a few scenes' frames, each used `repeats` times, shuffled."""

    def __init__(
        self,
        experiment: DetectionExperiment,
        prepare: Preprocessor,
        augmentations: Sequence[Augmentation],
        labelled: LevelledFrames | None = None,
    ) -> None:
        self.scenes = CachedScenes(training_mixture(experiment), experiment.cached_scenes)
        self._experiment = experiment
        self._prepare = prepare
        self._augmentations = augmentations
        self._labelled = labelled

        uses_per_scene = experiment.frames_per_scene * experiment.repeats
        uses_in_run = experiment.steps * experiment.trainer.accumulate_grad_batches * experiment.batch_size
        most_scenes = min(_SCENES_PER_BLOCK, math.ceil(min(uses_in_run, MOST_USES_PER_BLOCK) / uses_per_scene))
        self._scenes_per_block = max(most_scenes, math.ceil(experiment.batch_size / uses_per_scene))
        self.batches_per_block = self._scenes_per_block * uses_per_scene // experiment.batch_size

    def __getitem__(self, index: int) -> list[Batch]:
        rng = np.random.default_rng([self._experiment.seed, 2, index])
        scenes = range(index * self._scenes_per_block, (index + 1) * self._scenes_per_block)
        frames = [frame for scene in scenes for frame in self._frames(scene, rng)]
        order = np.concatenate([rng.permutation(len(frames)) for _ in range(self._experiment.repeats)])
        rows = order[: self.batches_per_block * self._experiment.batch_size].reshape(self.batches_per_block, -1)
        augmentations = [augmentation.for_block(frames) for augmentation in self._augmentations]
        return [self._batch([frames[row] for row in batch], augmentations, rng) for batch in rows]

    def _frames(self, scene: int, rng: np.random.Generator) -> list[LabelledFrame]:
        if self._labelled and rng.random() < self._experiment.labelled_share:
            return [self._labelled.draw(rng) for _ in range(self._experiment.frames_per_scene)]
        return self.scenes[scene]

    def _batch(
        self, frames: Sequence[LabelledFrame], augmentations: Sequence[Augmentation], rng: np.random.Generator
    ) -> Batch:
        prepared = []
        most_m = self._experiment.ground_error_m
        disturb = partial(with_ground_errors, most_m=most_m, rng=rng) if most_m else None
        for frame in frames:
            for augmentation in augmentations:
                frame = augmentation(frame, rng)
            prepared.append(self._prepare(frame.points, frame.boxes, disturb))
        return Batch(prepared, self._experiment.proposals, seed=int(rng.integers(2**62)))
