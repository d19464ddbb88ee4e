"""What the rules ask of a checkpoint and of a reference, beyond the guard's own checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lidar_sim2real.challenges.urbantwin.entry import convention_of
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import exists
from lidar_sim2real.formats.clouds import frame_name, read_cloud
from lidar_sim2real.formats.kit import FORBIDDEN_FILE, Kit, Reference, Track
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.guard.content import KnownFrames
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import InputFile, Provenance
from lidar_sim2real.kinds import kind_of
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.twin import store

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

SHIPPED = "lumpi"
SWEEP_ADVICE = "Give a reference= of permitted frames."
_DUMMY_FOLDER = "reference_data_dummy"


@dataclass(frozen=True, eq=False)
class AllowedModel:
    detector: "Detector"
    provenance: Provenance
    simulation: Simulation  # what made the training data, and so makes the submitted frames
    files: Sequence[Path]  # the checkpoints

    def beside_shipped(self) -> tuple["Detector", "Detector | None"]:
        """This detector and, unless it is that one, the shipped one: both with one view, and in this convention."""
        from lidar_sim2real.detection.detector import Detector
        from lidar_sim2real.training.checkpoint import find_checkpoint

        is_shipped = list(self.files) == [find_checkpoint(SHIPPED)]
        shipped = None if is_shipped else Detector.load(SHIPPED, convention=self.detector.convention)
        return self.detector.with_one_view(), shipped

    def fitted(self, convention: LabelConvention) -> Self:
        """With a convention that was fitted to admitted frames."""
        detector = self.detector.redrawn(convention, "it was fitted to validation=")
        return replace(self, detector=detector, provenance=self.provenance.including(detector.provenance))


def load_allowed_model(
    checkpoints: Sequence[str | Path],
    convention: str | Path | None,
    track: Track,
    guard: Guard,
    thorough: bool,
    packages: Sequence[str],
) -> AllowedModel:
    """Refuses checkpoints that the rules don't allow. Of several, the first one's generator counts."""
    from lidar_sim2real.detection.detector import Detector
    from lidar_sim2real.training.checkpoint import find_checkpoint

    detector = Detector.load(checkpoints, thorough, packages=packages, convention=convention)
    detector = detector.for_data(convention_of(track), "the challenge")
    # Whatever such a checkpoint has learnt, it is not the track's own labels.
    is_foreign = track.is_v2x_real and set(detector.classes) != set(track.class_names)
    if guard.kit and not convention and is_foreign and _has_its_conventions_classes(track):
        detector = detector.redrawn(convention_of(track), "the challenge brings it")
    shipped = [name for checkpoint in checkpoints for name in shipped_ancestors(checkpoint)]
    provenance = detector.provenance.including(Provenance(shipped_checkpoints=shipped))
    guard.check_entry(provenance, "The checkpoint")
    files = [find_checkpoint(checkpoint) for checkpoint in checkpoints]
    return AllowedModel(detector, provenance, _training_simulation(provenance, files[0], guard), files)


def _has_its_conventions_classes(track: Track) -> bool:
    """Another track with UrbanTwin's rules may not."""
    return set(filter(kind_of, track.class_names)) == set(LabelConvention.load(convention_of(track)).classes())


def shipped_ancestors(checkpoint: str | Path, seen: frozenset[Path] = frozenset()) -> list[str]:
    """The shipped checkpoints behind these weights. Where a file doesn't record them, its parents are looked up."""
    from lidar_sim2real.training.checkpoint import Checkpoint, find_checkpoint

    path = find_checkpoint(checkpoint).resolve()
    if path in seen:
        raise InputError(f"{checkpoint} has replaced its own parent.")
    stored = Checkpoint.load(path)
    recorded = stored.provenance.shipped_checkpoints
    parent = stored.experiment.get("start_from")
    if recorded or not parent:
        return recorded
    try:
        return shipped_ancestors(parent, seen | {path})
    except InputError:
        is_recorded = "shipped_checkpoints" in stored.provenance.model_fields_set
        return [] if is_recorded else ["a checkpoint that can no longer be found"]


def _training_simulation(provenance: Provenance, checkpoint: Path, guard: Guard) -> Simulation:
    """The generator that made a checkpoint's training data, with its twin and meshes wherever they are now.

    The submitted frames must come from that very generator, so a file that has changed since is refused.
    """
    simulation = Simulation.model_validate(provenance.generator)
    meshes = [mesh.replace(path=_locate(mesh.path, provenance, checkpoint)) for mesh in simulation.site.meshes]
    simulation = simulation.replace(site=simulation.site.replace(meshes=meshes))
    if simulation.twin is None:
        return simulation
    twin = _locate(simulation.twin / store.FILE_NAME, provenance, checkpoint).parent
    fitted = store.load_twin(twin).provenance
    guard.check_entry(fitted, f"The twin {twin}")
    if not set(fitted.real_frames) <= set(provenance.real_frames):  # all that a checkpoint without `input_files` shows
        raise InputError(f"The twin {twin} has changed since the checkpoint was trained on it.")
    return simulation.replace(twin=twin)


def _locate(named: Path, provenance: Provenance, checkpoint: Path) -> Path:
    record = provenance.input_files.get(str(named))
    places = [Path(record.path)] if record else []
    found = [place for place in (*places, named, *_near(checkpoint, named)) if place.is_file()]
    if not found:
        raise InputError(f"The checkpoint was trained on {(places or [named])[0]}, which must still be there.")
    for place in found:
        if record is None or InputFile.of(place).sha256 == record.sha256:
            return place
    raise InputError(f"{found[0]} has changed since the checkpoint was trained on it. Restore it, or train again.")


def _near(checkpoint: Path, named: Path) -> Iterator[Path]:
    """Where a file would be if it had moved along with the checkpoint."""
    parts = named.relative_to(named.anchor).parts
    for folder in checkpoint.resolve().parents:
        yield from (folder.joinpath(*parts[first:]) for first in range(max(len(parts) - 1, 1)))


def tuning_objection(reference: Reference, kit: Kit | None = None) -> str | None:
    """Why scores against this reference may not be compared and optimised, as a sweep does, if they may not."""
    folder = reference.folder.resolve()
    home = next((parent for parent in (folder, *folder.parents[:2]) if exists(parent / FORBIDDEN_FILE)), None)
    kits = [each for each in (kit, home and Kit.open(home)) if each]
    # A dummy is known by its empty labels too, unless it is the user's own folder and can be compared with a kit.
    if folder.name == _DUMMY_FOLDER or ((home or not kit) and _has_empty_labels(reference)):
        return f"{reference.folder} is a kit's dummy reference, which may hold copies of the test frames"
    forbidden = {*reference.track.detection_test_frame_ids, *(name for each in kits for name in each.forbidden_ids)}
    test_frames = KnownFrames({name: path for each in kits for name, path in each.test_frames.items()})
    for path in reference.frames:
        name = frame_name(path.resolve())
        if match := name if name in forbidden else test_frames.match(read_cloud(path)):
            return f"the reference frame {path} is the forbidden frame {match}"
    return None


def _has_empty_labels(reference: Reference) -> bool:
    return reference.labels is not None and not any(map(len, read_predictions(reference.labels, scored=False).values()))
