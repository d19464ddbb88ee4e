"""Fitting a label convention's sizes to real labels."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import yaml

from lidar_sim2real.geometry.boxes import Boxes, renamed
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M
from lidar_sim2real.simulation.config import LabelConvention
from lidar_sim2real.storage import write_atomic

MOST_FRAMES_TO_FIT = 500


def fit_convention(base: LabelConvention, labels: Iterable[Boxes]) -> LabelConvention:
    """`base`, resized so that each class has the median size of these labels. No point is looked at."""
    boxes = renamed(Boxes.join(list(labels)), base.class_kinds())
    rules = dict(base.kinds)
    main_class = {kind: max(rule.classes, key=rule.classes.__getitem__) for kind, rule in rules.items()}
    for name in set(main_class.values()):
        sizes = boxes.values[boxes.names == name, 3:6]
        members = [kind for kind in rules if main_class[kind] == name]
        if len(sizes):
            # A class's first kind is its commonest, and the others keep their proportions to it.
            current = [np.array(rules[kind].size_m or TYPICAL_SIZE_M[kind]) for kind in members]
            for kind, size in zip(members, current, strict=True):
                rules[kind] = rules[kind].replace(size_m=tuple(size * np.median(sizes, axis=0) / current[0]), hug=0)
    return base.replace(kinds=rules)


def fit_convention_to_set(
    base: LabelConvention, folder: str | Path, kit: str | Path | None
) -> tuple[LabelConvention, list[str]]:
    """Fit to real labels, read through the guard. Return the convention, which records them, and the guard's notes."""
    real = LabelledSet(folder, kit, "label_statistics", count=MOST_FRAMES_TO_FIT)
    convention = fit_convention(base, (file.boxes for file in real.files))
    return convention.replace(fitted_to=(*base.fitted_to, *real.provenance.real_frames)), real.notes


def save_convention(convention: LabelConvention, path: Path) -> Path:
    return write_atomic(path, yaml.safe_dump(convention.model_dump(mode="json"), sort_keys=False).encode())
