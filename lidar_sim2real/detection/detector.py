"""Points in, boxes out."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from lidar_sim2real.detection.coding import Guesses
from lidar_sim2real.detection.config import Trained
from lidar_sim2real.detection.fusion import fuse_views
from lidar_sim2real.detection.network import FINAL_OVERLAP, Network, prepare
from lidar_sim2real.detection.views import View
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes, wrap_angle
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.training.checkpoint import Checkpoint

LOWEST_SCORE = 0.005
Frame = TypeVar("Frame")
_MOST_PROPOSALS, _MOST_THREADS = 400, 4
_THOROUGH_VIEWS = [View(mirror, turn) for turn in (0, 0.12, np.pi, np.pi - 0.12) for mirror in (False, True)]


def load_network(checkpoint: Checkpoint, source: str | Path) -> Network:
    return checkpoint.network(lambda model: Network(Trained.model_validate(model)), source)


class Detector:
    """`Detector.load("street")(points)` gives the `Boxes` in an (N, 3 or more) array of x, y, z in metres, z up."""

    def __init__(self, networks: Sequence[Network], provenance: Provenance, thorough: bool = False) -> None:
        self.networks, self.provenance = [network.eval() for network in networks], provenance
        self.model, self.classes = networks[0].spec.model, list(networks[0].spec.classes)
        self._views = _THOROUGH_VIEWS if thorough else [View()]
        family = {name: group for group in self.model.kin for name in group}
        self._kin = np.array([[a == b or b in family.get(a, ()) for b in self.classes] for a in self.classes])

    @classmethod
    def load(
        cls, checkpoint: str | Path | Sequence[str | Path], thorough: bool = False, device: str | None = None
    ) -> "Detector":
        """Several checkpoints are fused. So, with `thorough`, are eight flipped and turned views of each frame."""
        sources = [checkpoint] if isinstance(checkpoint, str | Path) else list(checkpoint)
        stored = [Checkpoint.load(source, "detection") for source in sources]
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        networks = [load_network(*pair).to(device) for pair in zip(stored, sources, strict=True)]
        if len({network.spec.classes for network in networks}) != 1:
            raise InputError(f"Give one checkpoint, or several with the same classes, not {list(map(str, sources))}.")
        return cls(networks, stored[0].provenance.including(*(other.provenance for other in stored[1:])), thorough)

    @property
    def simulation(self) -> Simulation:
        """What made the (first) checkpoint's training data."""
        return Simulation.model_validate(self.provenance.generator)

    def digest(self) -> str:
        """Changes with the weights and the mode."""
        content = hashlib.sha256(repr(self._views).encode())
        for network in self.networks:
            content.update(network.spec.digest().encode())
            for weight in network.state_dict().values():
                content.update(weight.cpu().numpy().tobytes())
        return content.hexdigest()[:16]

    def each(self, frames: Iterable[Frame], read: Callable[[Frame], ArrayLike]) -> Iterator[Boxes]:
        """The boxes of many frames, in order. Each core reads and detects a frame of its own."""
        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(min(threads, _MOST_THREADS), initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from pool.map(lambda frame: self(read(frame)), frames)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def __call__(self, points: ArrayLike) -> Boxes:
        cloud = np.asarray(points)
        if cloud.ndim != 2 or cloud.shape[1] < 3:
            raise InputError(f"Points must be an (N, 3) or (N, 4) array, not one of shape {cloud.shape}.")
        centre = self._centre(cloud)
        cloud = cloud[:, :3] - centre if centre.any() else cloud
        views = []
        for network in self.networks:
            for view in self._views:
                found = network.guess(prepare(network.spec.model, view.points(cloud)), _MOST_PROPOSALS)
                views.append(Guesses(view.inverse().boxes(found.boxes), found.qualities, found.classes))
        boxes = self._named(views[0] if len(views) == 1 else fuse_views(views, FINAL_OVERLAP))
        boxes.values[:, :3] += centre
        boxes.values[:, 6] = wrap_angle(boxes.values[:, 6])
        return boxes

    def _centre(self, cloud: np.ndarray) -> np.ndarray:
        """A roadside frame may be in map coordinates, far from their origin."""
        if self.model.sensor_at_origin:
            return np.zeros(3)
        sample = cloud[:: len(cloud) // 2000 + 1, :3]
        sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
        if not len(sample):
            return np.zeros(3)
        middle = np.round(np.median(sample.astype(np.float64), axis=0))
        return middle * (np.abs(middle).max() > self.model.reach_m / 3)

    def _named(self, guesses: Guesses) -> Boxes:
        if self.model.sensor_at_origin:  # whatever covers the sensor is the vehicle that carries it
            guesses = guesses[np.hypot(*guesses.boxes.T[:2]) > np.minimum(guesses.boxes[:, 3] / 2, 1.5)]
        likeliest = guesses.classes.argmax(axis=1)
        chances = guesses.classes * self._kin[likeliest]
        if not self.model.second_class:
            chances = np.eye(len(self.classes))[likeliest] * chances.sum(axis=1, keepdims=True)
        scores = np.minimum(guesses.qualities[:, None] * chances * (chances >= 0.05), 1)
        rows, columns = np.nonzero(scores >= LOWEST_SCORE)
        boxes = Boxes.of(guesses.boxes[rows], np.array(self.classes)[columns], scores[rows, columns])
        return boxes[np.argsort(-boxes.scores, kind="stable")]
