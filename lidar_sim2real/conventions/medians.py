"""Sizing a convention by labels alone, where there is no detector to pair them with."""

from collections.abc import Iterable

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention, TypicalSizes
from lidar_sim2real.geometry.boxes import Boxes, renamed


def with_median_sizes(base: LabelConvention, labels: Iterable[Boxes], typical_sizes: TypicalSizes) -> LabelConvention:
    """`base`, resized so that each class has the median size of these labels. No point is looked at."""
    boxes = renamed(Boxes.join(list(labels)), base.class_kinds())
    rules = dict(base.kinds)
    main_class = {kind: max(rule.classes, key=rule.classes.__getitem__) for kind, rule in rules.items()}
    for name in set(main_class.values()):
        sizes = boxes.values[boxes.names == name, 3:6]
        members = [kind for kind in rules if main_class[kind] == name]
        if len(sizes):
            # A class's first kind is its commonest, and the others keep their proportions to it.
            current = [np.array(rules[kind].size_m or typical_sizes[kind]) for kind in members]
            for kind, size in zip(members, current, strict=True):
                size_m = tuple(size * np.median(sizes, axis=0) / current[0])
                rules[kind] = rules[kind].replace(size_m=size_m, margin_m=None, hug=0)
    return base.replace(kinds=rules)
