"""The last step of detection: choosing a convention, and giving a network's boxes in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention, load_convention
from lidar_sim2real.conventions.labelling import Labeller, Learnt, Objects
from lidar_sim2real.detection.postprocessing import PostProcessor
from lidar_sim2real.detection.structures import Candidates
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.visible import visible_spans

ConventionSource = LabelConvention | str | Path
_GROUND_CLEARANCE_M = 0.2


@dataclass(frozen=True, eq=False)
class Finisher:
    """Get one from `Finisher.of`, and change its convention with `asked_for` or `suggested`."""

    learnt: Learnt
    convention: LabelConvention
    name: str | None  # of the convention, where it is known
    reason: str  # why it is this one
    is_settled: bool  # whether a layout or a challenge no longer has a say

    @classmethod
    def of(cls, learnt: Learnt, own: LabelConvention) -> Self:
        """With a checkpoint's own convention."""
        if not learnt.labels.is_physical():
            return cls(learnt, own, None, "the checkpoint was trained on such labels", is_settled=True)
        return cls(learnt, own, None, "it is the checkpoint's own", is_settled=bool(own.fitted_to))

    def asked_for(self, source: ConventionSource) -> Self:
        """With the user's choice."""
        convention = load_convention(source)
        name = None if isinstance(source, LabelConvention) else str(source)
        if name and not self.learnt.tells_kinds() and name == self.learnt.labels.preset_name():
            convention = self.learnt.labels
        return replace(self, convention=convention, name=name, reason="it was asked for", is_settled=True)

    def suggested(self, source: str | dict[str, Any] | None, by: str) -> Self:
        """With the convention that a layout or a challenge brings, if it brings one and has a say."""
        if source is None or self.is_settled:
            return self
        name = source if isinstance(source, str) else None
        return replace(self, convention=load_convention(source), name=name, reason=f"{by} brings it")

    @property
    def description(self) -> str:
        name = self.name or self.convention.preset_name()
        which = f"the convention {name}" if name else f"a convention of {', '.join(self.convention.classes())}"
        return f"{which}, because {self.reason}"

    @property
    def note(self) -> str:
        advice = "" if self.is_settled else " To change them, give convention=, or fit one with calibrate."
        return f"Class names and box sizes come from {self.description}.{advice}"

    def __call__(self, post_processing: PostProcessor, views: list[Candidates], points: np.ndarray) -> Boxes:
        """From the final candidates of a frame's views, and its (N, 3 or more) points, all in level axes."""
        if self._is_as_learnt:
            return post_processing.finish(views)
        return self._labeller(self.objects(post_processing, views, points, self._labeller.drawing.needs_points))

    def objects(
        self, post_processing: PostProcessor, views: list[Candidates], points: np.ndarray, with_spans: bool = True
    ) -> Objects:
        """What no convention has touched yet."""
        found = post_processing.objects(views, list(self.learnt.class_kinds))
        spans = visible_spans(points, found.boxes, _GROUND_CLEARANCE_M) if with_spans else None
        return Objects(found.boxes, found.qualities, found.class_probabilities, spans)

    @cached_property
    def _is_as_learnt(self) -> bool:
        """Whether the network itself names and draws boxes as the convention does."""
        return not self.learnt.tells_kinds() and self.convention == self.learnt.labels

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self.convention, self.learnt)
