"""A detector's validation sets: fixed simulated frames, and the user's real labels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import torch

from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.data import LevelledFrames, training_mixture
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.finishing import Finisher
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.preprocessing import Preprocessor
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.metrics import bootstrap, breakdown, contest, measures
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.metrics.matching import Comparison, FrameMatch, by_iou
from lidar_sim2real.metrics.reliability import Reliability
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import VALIDATION
from lidar_sim2real.training.scenes import CachedScenes, SceneMixture

# Enough for a standard error under 0.005 in the difference between two mAPs. A roadside frame has more objects.
_FULL_SET_FRAMES = {"vehicle": 3200, "fixed": 800}
_STEPS_FOR_FULL_SET = 1000
_FRAMES_PER_SCENE = 8
_RESAMPLES = 100


def validation_mixture(experiment: DetectionExperiment) -> SceneMixture:
    """Equal shares for the twin and for each sensor. No seed of the experiment's has a say."""
    settings = experiment.validation
    training = training_mixture(experiment)
    main = experiment.simulation.replace(site=settings.site or experiment.simulation.site, seed=0)
    sensors = settings.sensors or [simulation.sensor for simulation in training.simulations]
    simulations = [main] if main.twin else []
    for sensor in sensors:
        if (simulation := main.replace(sensor=sensor, twin=None)) not in simulations:
            simulations.append(simulation)
    return replace(
        training,
        simulations=simulations,
        shares=[1] * len(simulations),
        stream=VALIDATION,
        frames_per_scene=_FRAMES_PER_SCENE,
        densities=settings.densities or experiment.densities,
        sector_deg=settings.sector_deg,
    )


class SimulatedValidation:
    """An item is one scene's frames. A smaller set is the start of a larger one."""

    name = "val"

    def __init__(self, experiment: DetectionExperiment, prepare: Preprocessor) -> None:
        self._settings = experiment.validation
        self._prepare = prepare
        mixture = validation_mixture(experiment)
        frames = self._settings.frames
        if frames is None:
            frames = _FULL_SET_FRAMES[experiment.simulation.sensor.mount]
            frames = math.ceil(frames * min(experiment.steps / _STEPS_FOR_FULL_SET, 1))
        self._length = math.ceil(frames / _FRAMES_PER_SCENE)
        self.frame_count = self._length * _FRAMES_PER_SCENE
        self.curve_length = math.ceil(self._length * self._settings.curve_share)
        self.scenes = CachedScenes(mixture, self._length)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[Batch, list[Boxes]]:
        frames = self.scenes[index]
        return Batch([self._prepare(frame.points) for frame in frames]), [frame.boxes for frame in frames]

    def evaluate(self, network: Network, item: tuple[Batch, list[Boxes]], device: torch.device) -> list[Comparison]:
        batch, labels = item
        pairs = zip(network.predict(batch.to(device)), labels, strict=True)
        return [Comparison.of(*pair, self._in_range) for pair in pairs]

    def scores(self, results: Sequence[list[Comparison]]) -> dict[str, float]:
        """mAP and its standard error, each class's AP, mAP by range and by sensor, and then the other measures."""
        frames = [frame for scene in results for frame in scene]
        scene_of_frame = np.repeat(np.arange(len(results)), [len(scene) for scene in results])
        matches = [frame.match(by_iou(self._settings.min_iou)) for frame in frames]
        class_aps = breakdown.class_areas(matches, contest.all_point_ap)
        if not class_aps:
            return {}
        # Whole scenes are drawn, since the frames of one share its objects and sensor.
        overall = bootstrap.mean_ap(matches, contest.all_point_ap, bootstrap.resample(scene_of_frame, _RESAMPLES))
        scores = {"mAP": overall.value, "mAP_error": overall.standard_error}
        scores |= {f"AP_{name}": ap for name, ap in class_aps.items()}
        for band, aps in breakdown.ap_by_range(matches, contest.all_point_ap).items():
            scores["mAP_" + band.replace(" m", "m").replace(" ", "_")] = aps["mAP"]
        mixture = self.scenes.mixture
        source_of_frame = np.array([mixture.source_of(index) for index in range(len(results))])[scene_of_frame]
        for source, sensor in enumerate(_sensor_names(mixture.simulations)):
            scores[f"mAP_{sensor}"] = _mean_ap(list(compress(matches, source_of_frame == source)))
        scores |= _other_measures(frames)
        return {name: score for name, score in scores.items() if score is not None}

    def _in_range(self, boxes: Boxes) -> np.ndarray:
        is_near = np.hypot(boxes.values[:, 0], boxes.values[:, 1]) <= self._settings.range_m
        return is_near & self._prepare.spec.model.covers(boxes.values)


class ReferenceValidation:
    """An item is one real frame, scored as `validate` scores it."""

    name = "reference"

    def __init__(self, frames: LevelledFrames, prepare: Preprocessor, finish: Finisher) -> None:
        self._finish = finish
        self.curve_length = len(frames)
        self._frames = frames
        self._prepare = prepare
        self._scorer = LabelledScorer(frames.frames.source)

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> tuple[int, Batch | None, Levelling]:
        result = self._frames.read(index)
        if isinstance(result, ImplausiblePoints):
            return index, None, Levelling()
        frame, levelling = result
        return index, Batch([self._prepare(frame.points)]), levelling

    def evaluate(self, network: Network, item: tuple[int, Batch | None, Levelling], device: torch.device) -> FrameMatch:
        index, batch, levelling = item
        predictions = Boxes.of()
        if batch:
            views = network.candidates(batch.to(device))
            predictions = self._finish(network.post_processing, views, batch.frames[0].points)
        return self._scorer.match(levelling.to_frame(predictions), self._frames.frames.files[index], levelling)

    def scores(self, results: Sequence[FrameMatch]) -> dict[str, float]:
        return {name: score for name, score in self._scorer.scores(results).items() if score is not None}


def _mean_ap(matches: Sequence[FrameMatch]) -> float | None:
    return contest.mean_or_none(list(breakdown.class_areas(matches, contest.all_point_ap).values()))


def _other_measures(frames: Sequence[Comparison]) -> dict[str, float | None]:
    """Each class at IoU 0.7, each category by every criterion, and the calibration error of the scores."""
    no_resamples = np.empty((0, len(frames)))
    classes = measures.ap_table(frames, contest.all_point_ap, no_resamples, ["iou70"])
    categories = measures.ap_table(list(map(measures.by_category, frames)), contest.all_point_ap, no_resamples)
    error = Reliability.of(frames).error(no_resamples)
    return {
        **measures.mean_scores(classes),
        **{name: ap.value for name, ap in measures.named_estimates(classes | categories).items()},
        "calibration_error": error.value if error else None,
    }


def _sensor_names(simulations: Sequence[Simulation]) -> list[str]:
    """Such as `twin`, `64_beams`, `5_lidars` and `random`. Namesakes are numbered."""
    names = [_sensor_name(simulation) for simulation in simulations]
    return [f"{name}_{names[: row + 1].count(name)}" if name in names[:row] else name for row, name in enumerate(names)]


def _sensor_name(simulation: Simulation) -> str:
    lidars = simulation.sensor.lidars
    if simulation.twin:
        return "twin"
    if simulation.sensor.random:
        return "random"
    return f"{len(lidars[0].elevations())}_beams" if len(lidars) == 1 else f"{len(lidars)}_lidars"
