"""Which labels a network learns, and which it draws unless it is asked for others."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lidar_sim2real.conventions.config import PHYSICAL, LabelConvention, Size, TypicalSizes, load_convention
from lidar_sim2real.conventions.labelling import Learnt
from lidar_sim2real.conventions.medians import with_median_sizes
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.finishing import Finisher
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.labelled_sets.model_labelled import ModelLabelled
from lidar_sim2real.formats.labelled_sets.simulated import Simulated
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.kinds import KINDS, Kind
from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.labels import typical_sizes
from lidar_sim2real.training.checkpoint import Checkpoint

# Checkpoints of formats 1 and 2 don't store the sizes of their simulator's road users, which were these.
_SIZES_BEFORE_FORMAT_3: TypicalSizes = {
    "car": (4.35, 1.79, 1.50),
    "small_van": (4.30, 1.78, 1.79),
    "van": (5.25, 1.97, 2.20),
    "truck": (8.50, 2.46, 3.20),
    "bus": (11.6, 2.50, 3.40),
    "person": (0.63, 0.60, 1.72),
    "bicycle": (1.70, 0.65, 1.75),
    "motorcycle": (1.95, 0.74, 1.69),
}


def finisher_of(checkpoint: Checkpoint, class_kinds: dict[str, str], source: str | Path) -> Finisher:
    """With the checkpoint's own convention. `source` names the file in errors."""
    try:
        generator = checkpoint.provenance.generator
        labels = LabelConvention.model_validate(_whole(generator["labels"]))
        own = LabelConvention.model_validate(_whole(checkpoint.experiment.get("convention") or generator["labels"]))
        if checkpoint.typical_sizes_m:
            sizes = TypeAdapter(dict[Kind, Size]).validate_python(checkpoint.typical_sizes_m)
        else:
            sizes = dict(typical_sizes(Site.model_validate(_whole(generator["site"])), _SIZES_BEFORE_FORMAT_3))
        return Finisher.of(Learnt(class_kinds, labels, {kind: sizes[kind] for kind in KINDS}), own)
    except (AttributeError, KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{source} is damaged: it doesn't say which labels it was trained on.") from error


def _whole(settings: Any) -> dict[str, Any]:
    """A stranger's checkpoint must not name a file to be read."""
    if not isinstance(settings, dict):
        raise TypeError("settings must be stored whole")
    return settings


def with_settled_labels(
    experiment: DetectionExperiment, parent: Finisher | None, labelled: LabelledSet | None
) -> DetectionExperiment:
    """The experiment with the simulated labels that it really trains on, and the convention that then draws them.

    A network learns one way of drawing. So physical labels give way to those of `labelled` frames, or to those that a
    parent has learnt. A parent whose classes are the kinds keeps them, and the convention only renames them.
    """
    labels = experiment.simulation.labels
    convention = experiment.convention or LabelConvention.load(PHYSICAL)
    if labels.is_physical() and parent and not parent.learnt.labels.is_physical():
        labels = convention if _can_learn(parent.learnt, convention) else parent.convention
    elif labels.is_physical() and labelled:
        labels = _like(labelled, convention, experiment.simulation.site)
    if not labels.is_physical():
        labels = convention = labels.replace(scores={})  # any score map was fitted to another network
    if parent and parent.learnt.tells_kinds() and list(parent.learnt.class_kinds) != labels.classes():
        labels = labels.named_by_kind()
    return experiment.replace(simulation=experiment.simulation.replace(labels=labels), convention=convention)


def _can_learn(parent: Learnt, convention: LabelConvention) -> bool:
    has_the_classes = parent.tells_kinds() or list(parent.class_kinds) == convention.classes()
    return has_the_classes and not convention.is_physical()


def _like(labelled: LabelledSet, wanted: LabelConvention, site: Site) -> LabelConvention:
    """Simulated labels to go with these frames'. A layout may hold another data set's boxes, so sizes are measured."""
    own = load_convention(labelled.source.convention or PHYSICAL)
    if isinstance(labelled.source, Simulated | ModelLabelled) or labelled.source.convention == PHYSICAL:
        return own
    if not wanted.is_physical():
        return wanted
    return with_median_sizes(own, (file.boxes for file in labelled.files), typical_sizes(site))
