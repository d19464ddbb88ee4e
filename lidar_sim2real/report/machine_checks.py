"""Checks that a device computes what the CPU does, and of how fast it detects and trains.

A check says what it found. It fails by raising any error, and is skipped by raising `Skipped`.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.detector import Detector
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.loading import load_network
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.training import train_detector
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.scene import SimulatedFrame
from lidar_sim2real.sparse import spconv_backend
from lidar_sim2real.sparse.comparison import relative_errors
from lidar_sim2real.sparse.layers import Backend
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint
from lidar_sim2real.training.loggers import MetricsCsv
from lidar_sim2real.training.runner import METRICS

_PRESET = "street"  # both the shipped detector and its experiment
_TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 3e-2}
_THREADS = 4
_SURE_SCORE = 0.5
# Mean IoUs. A GPU's sums come in no fixed order, and it may compute in another precision than the CPU.
_MIN_IOU_BETWEEN_THREADS = 0.9
_MIN_IOU_BETWEEN_DEVICES = 0.8
_TIMED_S = 3.0
_TRAINING_PARTS = 4  # the first isn't timed, as kernels are compiled and tuned in it
_LOSS_FRAMES = 4
_MAX_LOSS_RATIO = 0.97  # the loss rests on a plateau for the first few dozen steps


class Skipped(Exception):
    """The check doesn't apply to this machine."""


class Failed(Exception):
    """The check ran, and its result is wrong."""


class MachineChecks:
    def __init__(self, device: torch.device, frames: int, steps: int, batch_size: int, seed: int) -> None:
        self.device = device
        self.rates: dict[str, float | None] = {"detection_fps": None, "training_fps": None}
        self._frame_count = frames
        self._experiment = DetectionExperiment.load(_PRESET).replace(
            steps=steps,
            batch_size=batch_size,
            seed=seed,
            cached_scenes=0,  # or a second check would be faster than the first
            validation={"frames": 0},
            trainer={"accelerator": device.type, "log_every_n_steps": steps // _TRAINING_PARTS},
        )

    def by_name(self) -> dict[str, Callable[[], str]]:
        return {
            "native back end, float32": partial(self.back_end, "native", torch.float32),
            "native back end, bfloat16": partial(self.back_end, "native", torch.bfloat16),
            "spconv back end, float32": partial(self.back_end, "spconv", torch.float32),
            "spconv back end, bfloat16": partial(self.back_end, "spconv", torch.bfloat16),
            "detection against the CPU": self.against_cpu,
            "detection in threads": self.threads,
            "detection speed": self.detection_speed,
            "training": self.training,
        }

    def back_end(self, backend: Backend, dtype: torch.dtype) -> str:
        if dtype not in (torch.float32, best_dtype(self.device)):
            raise Skipped("this device has no bfloat16 arithmetic")
        package = spconv_backend.package_for(self.device.type) if backend == "spconv" else "our kernels"
        if package is None:
            extras = "'cuda' or 'triton'" if self.device.type == "cuda" else "'reference'"
            raise Skipped(f"no spconv for this device is installed; the {extras} extra brings one")
        # spconv's CPU build has no backward pass, and is wrong with several threads.
        is_limited = backend == "spconv" and self.device.type == "cpu"
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if is_limited else threads)
        try:
            errors = relative_errors(backend, self.device, dtype, gradients=not is_limited)
        finally:
            torch.set_num_threads(threads)
        for name, error in errors.items():
            if not error <= _TOLERANCES[dtype]:  # NaN fails too
                raise Failed(
                    f"{package}: the {name} has a relative error of {error:.1e}, over {_TOLERANCES[dtype]:.0e}"
                )
        compared = "outputs (its CPU build has no gradients)" if is_limited else "outputs and gradients"
        return f"{package}: {compared} are within {max(errors.values()):.1e} of float64 on the CPU"

    def against_cpu(self) -> str:
        if self.device.type == "cpu":
            raise Skipped("the device is the CPU")
        on_cpu = Detector.load(_PRESET, device="cpu")
        return _compare(self._boxes, [on_cpu(points) for points in self._sweeps], _MIN_IOU_BETWEEN_DEVICES)

    def threads(self) -> str:
        sweeps = self._sweeps * _THREADS
        expected = self._boxes * _THREADS
        with ThreadPoolExecutor(_THREADS) as pool:
            found = list(pool.map(self._detector, sweeps))
        return f"{_THREADS} threads against one: {_compare(found, expected, _MIN_IOU_BETWEEN_THREADS)}"

    def detection_speed(self) -> str:
        self._detect_all(repeats=1)  # compiles and tunes the kernels
        repeats = max(round(_TIMED_S / self._detect_all(repeats=1)), 1)
        rate = repeats * len(self._sweeps) / self._detect_all(repeats)
        self.rates["detection_fps"] = rate
        point_count = np.mean([len(points) for points in self._sweeps])
        return f"{rate:.1f} frames a second, on full sweeps of {point_count:,.0f} points in memory"

    def training(self) -> str:
        experiment = self._experiment
        with TemporaryDirectory() as folder:
            train_detector(experiment, Path(folder))
            trained = load_network(Checkpoint.load(Path(folder, FILE_NAME)), folder)
            curves = MetricsCsv(Path(folder, METRICS))
            curves.read()
        first, *_, last = sorted(curves.rows)
        seconds = curves.rows[last]["seconds"] - curves.rows[first]["seconds"]
        rate = (last - first) * experiment.batch_size / seconds
        self.rates["training_fps"] = rate

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(experiment.seed)
            before = self._loss(Network(trained.spec))
        after = self._loss(trained)
        change = f"the loss went from {before:.2f} to {after:.2f} in {experiment.steps} steps"
        if not after < _MAX_LOSS_RATIO * before:
            raise Failed(f"{change}, and should have fallen by {1 - _MAX_LOSS_RATIO:.0%}")
        return f"{change}; {rate:.1f} frames a second, on sectors of {experiment.sector_deg:g}°"

    @torch.no_grad()
    def _loss(self, network: Network) -> float:
        """On the CPU, and on the same unseen frames each time: a short run's own curve is mostly its batches' noise.

        Only the first stage's counts, since the second's rises at first, as it gets more objects to refine.
        """
        prepare = network.preprocessor()
        batch = Batch([prepare(frame.points, frame.boxes) for frame in self._frames[:_LOSS_FRAMES]])
        losses = network.train().losses(batch)
        return float(sum(loss for name, loss in losses.items() if not name.startswith("refined_")))

    def _detect_all(self, repeats: int) -> float:
        """The seconds that it takes."""
        start = time.perf_counter()
        list(self._detector.each(self._sweeps * repeats, np.asarray))
        return time.perf_counter() - start

    @cached_property
    def _detector(self) -> Detector:
        return Detector.load(_PRESET, device=str(self.device))

    @cached_property
    def _frames(self) -> list[SimulatedFrame]:
        simulation = self._experiment.simulation.replace(seed=self._experiment.seed)
        return list(Generator(simulation).frames(self._frame_count))

    @property
    def _sweeps(self) -> list[np.ndarray]:
        return [frame.points for frame in self._frames]

    @cached_property
    def _boxes(self) -> list[Boxes]:
        return [self._detector(points) for points in self._sweeps]


def _compare(found: Sequence[Boxes], expected: Sequence[Boxes], min_iou: float) -> str:
    """In every frame, each side's sure boxes must be among the other side's. Faint boxes come and go with rounding."""
    frame_ious = []
    for ones, others in zip(found, expected, strict=True):
        ious = iou_matrix(ones.values, others.values)
        best = [
            *ious.max(axis=1, initial=0)[ones.scores >= _SURE_SCORE],
            *ious.max(axis=0, initial=0)[others.scores >= _SURE_SCORE],
        ]
        if best:
            frame_ious.append(np.mean(best))
    if not frame_ious:
        raise Failed(f"no box scores {_SURE_SCORE} or more in {len(found)} frames")
    worst = np.min(frame_ious)
    agreement = f"the boxes have a mean IoU of {worst:.3f} in the worst of {len(found)} frames"
    if not worst >= min_iou:
        raise Failed(f"{agreement}, under {min_iou}")
    return agreement
