"""The convention comes last: tracks are of the objects themselves, and are then named and drawn as wholes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real.conventions.labelling import Labeller, Objects
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.labelling.refitting import Refitted

if TYPE_CHECKING:
    from lidar_sim2real.detection.finishing import Finisher


def drawn(frames: Sequence[Boxes], tracks: Sequence[Refitted], finisher: "Finisher") -> list[Boxes]:
    """Level boxes, whose ids are rows of `tracks`, in the finisher's convention. Kinds that it lacks are left out.

    A box is drawn around all that was ever seen of its object, so a track keeps its one size.
    """
    labeller = Labeller(finisher.convention, finisher.learnt)
    classes = np.array(list(finisher.learnt.class_kinds))
    objects = Objects(
        boxes=np.array([each.track.values[0] for each in tracks]).reshape(-1, 7),
        qualities=np.ones(len(tracks)),
        class_probabilities=1.0 * (np.array([each.track.name for each in tracks], np.str_)[:, None] == classes),
        spans=np.array([each.span for each in tracks]).reshape(-1, 3, 3),
    )
    named = [labeller(objects[[row]]) for row in range(len(tracks))]
    names = np.array([boxes.names[0] if len(boxes) else "" for boxes in named], np.str_)
    kinds = np.array([boxes.kinds[0] if len(boxes) else "" for boxes in named], np.str_)

    def draw(boxes: Boxes) -> Boxes:
        values = labeller.boxes(replace(objects[boxes.ids], boxes=boxes.values))
        return replace(boxes, values=values, names=names[boxes.ids], kinds=kinds[boxes.ids])

    return [draw(boxes[names[boxes.ids] != ""]) for boxes in frames]
