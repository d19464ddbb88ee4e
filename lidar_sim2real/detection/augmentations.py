"""Random changes to training frames."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.views import View
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.geometry.ground import HeightField

_ERROR_CELLS = 5  # of the ground's grid, between independent errors


class Augmentation(ABC):
    """Named by `_target_` under `augmentations`. It runs in the loader's workers, so it must be picklable."""

    def setup(self, spec: NetworkSpec) -> None:  # noqa: B027
        """Called once before training, for an augmentation that depends on the network's classes or settings."""

    def for_block(self, frames: Sequence[LabelledFrame]) -> "Augmentation":
        """What augments the frames of one block. An augmentation that mixes frames gives a copy that knows them."""
        return self

    @abstractmethod
    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        """A changed copy of `frame`, which is used again and must stay as it is.

        Points are (N, 3 or more) float32 and boxes (M, 7), in level axes with z up. Draw from `rng` alone, so that a
        resumed run sees the same data.
        """


class RandomFlip(Augmentation):
    """Swaps left and right."""

    def __init__(self, probability: float = 0.5) -> None:
        self.probability = probability

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        return _transformed(frame, View(mirror=rng.random() < self.probability))


class RandomRotation(Augmentation):
    """Turns a frame about z: by any angle, or with a sensor at the origin, a little and at times right round.

    Roads mostly run along a vehicle's x axis, and the network should learn that. But some sensors are mounted askew,
    so `any_angle_probability` of the frames are turned by any angle even then.
    """

    def __init__(
        self, deviation_deg: float = 4.6, reverse_probability: float = 0.3, any_angle_probability: float = 0.1
    ) -> None:
        self.deviation_deg = deviation_deg
        self.reverse_probability = reverse_probability
        self.any_angle_probability = any_angle_probability
        self.any_angle = False

    def setup(self, spec: NetworkSpec) -> None:
        self.any_angle = not spec.sensor_at_origin

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        if self.any_angle or rng.random() < self.any_angle_probability:
            return _transformed(frame, View(turn=rng.uniform(-np.pi, np.pi)))
        is_reversed = rng.random() < self.reverse_probability
        angle = np.radians(rng.normal(0, self.deviation_deg)) + np.pi * is_reversed
        return _transformed(frame, View(turn=angle))


class UniformRotation(Augmentation):
    """Turns a frame about z, by up to `max_deg` either way."""

    def __init__(self, max_deg: float = 45.0) -> None:
        self.max_deg = max_deg

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        return _transformed(frame, View(turn=np.radians(rng.uniform(-self.max_deg, self.max_deg))))


class RandomOrder(Augmentation):
    """Shuffles the points, so that an encoder with `max_points` keeps other ones each time."""

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        return LabelledFrame(frame.points.take(rng.permutation(len(frame.points)), axis=0), frame.boxes)


class RandomScaling(Augmentation):
    def __init__(self, low: float = 0.975, high: float = 1.025) -> None:
        self.low = low
        self.high = high

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        return _transformed(frame, View(scale=rng.uniform(self.low, self.high)))


class RandomThinning(Augmentation):
    """Keeps a share of the points between `low` and `high`. From 1 up, it keeps all."""

    def __init__(self, low: float, high: float) -> None:
        self.low = low
        self.high = high

    def __call__(self, frame: LabelledFrame, rng: np.random.Generator) -> LabelledFrame:
        share = rng.uniform(self.low, self.high)
        if share >= 1:
            return frame
        kept = rng.random(len(frame.points), np.float32) < share
        return LabelledFrame(frame.points.compress(kept, axis=0), frame.boxes)


def with_ground_errors(ground: HeightField, most_m: float, rng: np.random.Generator) -> HeightField:
    """The ground with smooth errors, as real kerbs, grass and puddles cause. Most frames get far under `most_m`."""
    rows, columns = ground.heights.shape
    patches = rng.normal(0, most_m * rng.random() ** 2, (rows // _ERROR_CELLS + 2, columns // _ERROR_CELLS + 2))
    places = np.indices((rows, columns), float).reshape(2, -1).T
    errors = HeightField((0, 0), _ERROR_CELLS, patches).at(places)
    return replace(ground, heights=ground.heights + errors.reshape(rows, columns))


def _transformed(frame: LabelledFrame, view: View) -> LabelledFrame:
    boxes = replace(frame.boxes, values=view.boxes(frame.boxes.values))
    return LabelledFrame(view.points(frame.points), boxes)
