"""Points in, boxes out."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.labelling import Objects
from lidar_sim2real.detection import warm_up
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.blocks import ConvNormAct
from lidar_sim2real.detection.finishing import ConventionSource, Finisher
from lidar_sim2real.detection.learnt import finisher_of
from lidar_sim2real.detection.loading import load_network
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.structures import Candidates
from lidar_sim2real.detection.views import View
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints, tolerate_odd_frames
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.sparse.precision import best_dtype, best_precision
from lidar_sim2real.training.checkpoint import Checkpoint

Frame = TypeVar("Frame")
Result = TypeVar("Result")
_MAX_THREADS = 4
_THOROUGH_VIEWS = [View(mirror, turn) for turn in (0, 0.12, np.pi, np.pi - 0.12) for mirror in (False, True)]


class Detections(NamedTuple):
    boxes: Boxes  # in the frame's own axes
    levelling: Levelling  # from those axes to the level ones that the network saw
    refusal: str = ""  # why a frame among many was passed over, and has no boxes


class Detector:
    """`Detector.load("street")(points)` gives the `Boxes` in an (N, 3 or more) array of x, y, z in metres, z up."""

    def __init__(
        self, networks: Sequence[Network], provenance: Provenance, finisher: Finisher, thorough: bool = False
    ) -> None:
        self.networks = [network.eval() for network in networks]
        for layer in (module for network in networks for module in network.modules()):
            if isinstance(layer, ConvNormAct):
                layer.fold(best_dtype("cpu"))
        self._provenance = provenance
        self.finisher = finisher
        self.sensor_at_origin = any(network.spec.sensor_at_origin for network in networks)
        self._preprocessors = [network.preprocessor() for network in networks]
        self._views = _THOROUGH_VIEWS if thorough else [View()]
        self._varies_view = False

    @classmethod
    def load(
        cls,
        checkpoint: str | Path | Sequence[str | Path],
        thorough: bool = False,
        device: str | None = None,
        packages: Iterable[str] = (),
        convention: ConventionSource | None = None,
    ) -> "Detector":
        """Several checkpoints are fused. So, with `thorough`, are eight mirrored and turned views of each frame.

        `packages` names the packages, besides ours and the plug-ins, whose parts a checkpoint may use.
        `convention` is a preset or a file that says how boxes are named and drawn, by default the checkpoint's own.
        """
        warm_up.start()
        sources = [checkpoint] if isinstance(checkpoint, str | Path) else list(checkpoint)
        packages = [packages] if isinstance(packages, str) else list(packages)
        stored = [Checkpoint.load(source, "detection") for source in sources]
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        networks = [load_network(*pair, packages).to(device) for pair in zip(stored, sources, strict=True)]
        finishers = list(map(finisher_of, stored, (network.spec.class_kinds for network in networks), sources))
        if len({(tuple(each.learnt.class_kinds), each.learnt.labels.is_physical()) for each in finishers}) != 1:
            names = list(map(str, sources))
            raise InputError(f"Give one checkpoint, or several with the same classes and labels, not {names}.")
        finisher = finishers[0].asked_for(convention) if convention else finishers[0]
        provenance = stored[0].provenance.including(*(other.provenance for other in stored[1:]))
        return cls(networks, provenance, finisher, thorough)

    def for_data(self, convention: str | dict[str, Any] | None, source: str) -> "Detector":
        """This detector, in the convention that `source` brings, such as "the kitti layout".

        One that was asked for stays, and so does one that the network has learnt or that was fitted for it.
        """
        detector = copy(self)
        detector.finisher = self.finisher.suggested(convention, source)
        return detector

    def for_tracking(self) -> "Detector":
        """This detector before any convention, seeing each frame in one of the eight views, which its points pick.

        Its errors then differ from frame to frame, even for a parked car before a fixed sensor, and average out.
        """
        detector = copy(self)
        detector.finisher = replace(self.finisher, convention=self.finisher.learnt.labels)
        detector._varies_view = len(self._views) == 1
        return detector

    def redrawn(self, source: ConventionSource, reason: str) -> "Detector":
        """This detector in another convention, whichever it had. `reason` ends the `convention_note`."""
        detector = copy(self)
        finisher = self.finisher.asked_for(source)
        detector.finisher = replace(finisher, reason=reason, is_settled=bool(finisher.convention.fitted_to))
        return detector

    def with_one_view(self) -> "Detector":
        """This detector without `thorough`."""
        detector = copy(self)
        detector._views = [View()]
        return detector

    @property
    def is_thorough(self) -> bool:
        return len(self._views) > 1

    @property
    def convention(self) -> LabelConvention:
        return self.finisher.convention

    @property
    def convention_note(self) -> str:
        """A sentence on which convention the boxes follow, and why."""
        return self.finisher.note

    @property
    def class_kinds(self) -> dict[str, str]:
        """The kind of each class that boxes may have."""
        return dict(self.convention.class_kinds())

    @property
    def classes(self) -> list[str]:
        return self.convention.classes()

    @property
    def provenance(self) -> Provenance:
        """Of the weights, and of the convention."""
        return self._provenance.including(Provenance(real_frames=list(self.convention.fitted_to)))

    @property
    def simulation(self) -> Simulation:
        """What made the (first) checkpoint's training data."""
        return Simulation.model_validate(self.provenance.generator)

    def reuse_key(self) -> str:
        """Changes with the weights, the parts, their code, the views and the convention."""
        networks = [
            (network.spec, network.spec.model.code(), [each.cpu().numpy() for each in network.state_dict().values()])
            for network in self.networks
        ]
        drawing = (Finisher, self.finisher.learnt, self.convention)
        return reuse_key(
            Detector.detect, Detector._candidates, Network, (self._views, self._varies_view), networks, drawing
        )

    def __call__(self, points: ArrayLike) -> Boxes:
        return self.detect(points).boxes

    def detect(self, points: ArrayLike, levelling: Levelling | None = None) -> Detections:
        """Level the frame by its ground or as given, find its objects, and give them back in the frame's own axes."""
        views, level_points, levelling = self._candidates(points, levelling)
        boxes = self.finisher(self.networks[0].post_processing, views, level_points)
        return Detections(levelling.to_frame(boxes), levelling)

    def objects(self, points: ArrayLike) -> tuple[Objects, Levelling]:
        """What the network finds in a frame before any convention, in level axes."""
        views, level_points, levelling = self._candidates(points)
        return self.finisher.objects(self.networks[0].post_processing, views, level_points), levelling

    def _candidates(
        self, points: ArrayLike, levelling: Levelling | None = None
    ) -> tuple[list[Candidates], np.ndarray, Levelling]:
        """Those of each network and view, and the points, in level axes."""
        cloud = np.asanyarray(points)
        if cloud.ndim != 2 or cloud.shape[1] < 3:
            raise InputError(f"Points must be an (N, 3) or (N, 4) array, not one of shape {cloud.shape}.")
        levelling = levelling or find_levelling(cloud, self.sensor_at_origin)
        level_points = levelling.points(cloud)
        views = []
        for network, prepare in zip(self.networks, self._preprocessors, strict=True):
            device = next(network.parameters()).device
            for view in [_view_for(level_points)] if self._varies_view else self._views:
                with best_precision(device):
                    (found,) = network.candidates(Batch([prepare(view.points(level_points))]).to(device))
                views.append(replace(found, boxes=view.inverse().boxes(found.boxes)))
        return views, level_points, levelling

    def each(self, frames: Iterable[Frame], read: Callable[[Frame], ArrayLike]) -> Iterator[Boxes]:
        """The boxes of `detect_each`."""
        for detections in self.detect_each(frames, read):
            yield detections.boxes

    def detect_each(self, frames: Iterable[Frame], read: Callable[[Frame], ArrayLike]) -> Iterator[Detections]:
        """The detections of many frames, in order. Each core reads and detects a frame of its own.

        A few implausible frames get no boxes and a `refusal`. If half of the frames are implausible, that is an error.
        """
        for result in _map_frames(self.detect, frames, read):
            yield result if isinstance(result, Detections) else Detections(Boxes.of(), Levelling(), str(result))

    def objects_each(
        self, frames: Iterable[Frame], read: Callable[[Frame], ArrayLike]
    ) -> Iterator[tuple[Objects, Levelling] | ImplausiblePoints]:
        """As `detect_each`, for `objects`."""
        return _map_frames(self.objects, frames, read)


def _map_frames(
    work: Callable[[ArrayLike], Result], frames: Iterable[Frame], read: Callable[[Frame], ArrayLike]
) -> Iterator[Result | ImplausiblePoints]:
    def attempt(number: int, frame: Frame) -> Result | ImplausiblePoints:
        points = read(frame)
        try:
            return work(points)
        except ImplausiblePoints as error:
            return ImplausiblePoints(f"{_name(frame, number)}: {error}")
        except InputError as error:
            raise InputError(f"{_name(frame, number)}: {error}") from error

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(min(threads, _MAX_THREADS), initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from tolerate_odd_frames(pool.map(attempt, count(), frames))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _view_for(points: np.ndarray) -> View:
    return _THOROUGH_VIEWS[zlib.crc32(points.tobytes()) % len(_THOROUGH_VIEWS)]


def _name(frame: object, number: int) -> str:
    if isinstance(frame, str | Path):
        return str(frame)
    return str(getattr(frame, "path", None) or getattr(frame, "name", None) or f"Frame {number}")
