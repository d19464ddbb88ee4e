"""A network from a checkpoint of any format, which may come from a stranger."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.migration import upgraded_weights
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.roles import PART_CLASSES
from lidar_sim2real.kinds import kind_of
from lidar_sim2real.plugins import check_trusted
from lidar_sim2real.simulation.config import LabelConvention
from lidar_sim2real.training.checkpoint import Checkpoint


def load_network(checkpoint: Checkpoint, source: str | Path, packages: Iterable[str] = ()) -> Network:
    """`source` names the file in errors. Parts may come from `packages`, besides those that are always trusted."""

    def build(stored: dict[str, Any]) -> Network:
        if not isinstance(stored["model"], dict):
            raise TypeError("the model must be stored whole, not as the name of a file")
        if checkpoint.format_version == 1:
            stored["kinds"] = _kinds(stored["classes"], checkpoint.provenance.generator.get("labels"))
        spec = NetworkSpec.model_validate(stored)
        check_trusted(spec.model.parts().values(), packages, "lidar_sim2real.detection", PART_CLASSES)
        return Network(spec)

    weights = upgraded_weights(checkpoint.weights) if checkpoint.format_version == 1 else checkpoint.weights
    return checkpoint.network(build, source, weights)


def _kinds(classes: list[str], convention: Any) -> list[str]:
    """Format 1 stored no kinds, but its provenance has the label convention that it was trained with."""
    class_kinds = LabelConvention.model_validate(convention).class_kinds() if isinstance(convention, dict) else {}
    return [class_kinds.get(name) or kind_of(name) for name in classes]
