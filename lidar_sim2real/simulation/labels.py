"""Simulated road users, named and drawn in a convention."""

from dataclasses import replace

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention, TypicalSizes
from lidar_sim2real.conventions.drawing import Drawing
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.visible import visible_spans
from lidar_sim2real.kinds import KINDS
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M
from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.world.actors import actor_boxes
from lidar_sim2real.simulation.world.asset_library import AssetLibrary


def typical_sizes(site: Site, sizes: TypicalSizes | None = None) -> TypicalSizes:
    """The median true size of each kind at this site. `sizes` are those before its stretch, by default today's."""
    stretched = {kind: np.multiply((sizes or TYPICAL_SIZE_M)[kind], site.stretch.get(kind, 1)) for kind in KINDS}
    return {kind: tuple(size.tolist()) for kind, size in stretched.items()}


class ActorLabeller:
    """Labels the actors of one scene."""

    def __init__(self, convention: LabelConvention, site: Site, library: AssetLibrary) -> None:
        self._convention = convention
        self._library = library
        self._drawing = Drawing.of(convention, typical_sizes(site))
        self._class_kinds = convention.class_kinds()

    def __call__(self, actors: np.ndarray, world_to_rig: np.ndarray, points: np.ndarray, owners: np.ndarray) -> Boxes:
        """Labels in the rig's axes, as the (N, 4) `points` are. `owners` is each point's row in `actors`, or -1."""
        point_counts = np.bincount(owners + 1, minlength=len(actors) + 1)[1:]
        is_labelled = np.isin(self._library.kinds[actors["asset"]], list(self._convention.kinds))
        actors = actors[is_labelled & (point_counts >= self._convention.min_points)]
        kinds = self._library.kinds[actors["asset"]]
        names = self._names(kinds, actors["label_draw"])
        class_kinds = [self._class_kinds[name] for name in names]
        boxes = Boxes.of(actor_boxes(actors), names, ids=actors["id"], velocities=actors["velocity"], kinds=class_kinds)
        boxes = boxes.transformed(world_to_rig)
        spans = visible_spans(points[owners >= 0], boxes.values) if self._drawing.needs_points else None
        drawing = self._drawing.mixed((kinds[:, None] == np.array(KINDS)).astype(np.float64))
        return replace(boxes, values=drawing(boxes.values, spans))

    def _names(self, kinds: np.ndarray, draws: np.ndarray) -> np.ndarray:
        names = np.full(len(kinds), "", object)
        for kind, rule in self._convention.kinds.items():
            totals = np.cumsum(list(rule.classes.values()))
            rows = kinds == kind
            names[rows] = np.array(list(rule.classes))[np.searchsorted(totals, draws[rows] * totals[-1])]
        return names
