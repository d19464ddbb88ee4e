"""UrbanTwin behind the `submit` verb: twin, train, detect, pack, check and score."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges import lumpi, lumpi_demo
from lidar_sim2real.challenges.lumpi_score import score_entry
from lidar_sim2real.detection.config import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.kit import Kit, Reference, Track
from lidar_sim2real.formats.submission import Declaration, pack, read_submission
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.page import write_report
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.verbs.lumpi_report import describe

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

Checkpoints = str | Path | Sequence[str | Path]
_RESULTS = ("submission.zip", "scores.json", "provenance.json", "report.html")
_DEMO_NOTE = (
    "This is a demo: its score is on simulated data, and says nothing about real frames. "
    "For an entry, give kit= and signer=."
)


def submit_lumpi(
    *,
    kit: str | Path | None,
    signer: str | None,
    declaration: str | Path | None,
    real: str | Path | None,
    experiment: DetectionExperiment | str | Path | None,
    checkpoint: Checkpoints | None,
    reference: str | Path | None,
    thorough: bool,
    columns: int | None,
    seed: int,
    out: Path,
) -> Outcome:
    if checkpoint and (real or experiment):
        raise InputError(
            f"checkpoint= skips training, so it can't go with {'real' if real else 'experiment'}=: the submitted "
            "frames must come from the generator that made the training data. Leave out one of the two."
        )
    if kit is None and (real or experiment or reference):
        raise InputError("real=, experiment= and reference= need kit=, the organisers' starting kit.")
    storage.check_replaceable(*(out / name for name in _RESULTS))
    signed = _declaration(signer, declaration) if kit is not None or signer or declaration else lumpi_demo.UNSIGNED
    notes, detector = [], None
    if kit is None:
        detector = _load(checkpoint or "lumpi", thorough)
        kit = lumpi_demo.write_demo_kit(out / "demo_kit", _checked_simulation(detector, Guard()))
        notes.append(_DEMO_NOTE)

    starting_kit, truth = Kit.open(kit), Reference.open(reference or kit)
    guard, track = Guard(starting_kit), truth.track
    test_frames = lumpi.frames_to_detect(starting_kit, track)
    if detector is None and not checkpoint:
        checkpoint, stage_notes = _train(experiment or "lumpi", track, guard, real, columns, seed, out)
        notes += stage_notes
    elif detector is None:
        notes.append("The declaration says that you generated the training data: submit only your own checkpoint.")
    detector = detector or _load(checkpoint or (), thorough)
    simulation = _checked_simulation(detector, guard)
    notes += _class_notes(detector.classes, track)

    predictions = lumpi.detect_frames(detector, test_frames, track)
    content = pack(lumpi.submitted_frames(simulation, track, seed), predictions, signed)
    entry = read_submission(content, track)  # checked and scored as the server would read it
    result = score_entry(entry, truth)
    notes += result.notes
    provenance = {
        "submission_sha256": hashlib.sha256(content).hexdigest(),
        "version": version("lidar-sim2real"),
        "submitted_frames_seed": seed,
        "left_out": {path.name: reason for path, reason in guard.left_out.items()},
        **detector.provenance.model_dump(mode="json", exclude={"real_frames": {"__all__": {"sketch"}}}),
    }
    with ExitStack() as staged:  # nothing is replaced until all is on the disk, and the zip comes last
        for name, data in zip(_RESULTS, (content, json_bytes(result.scores), json_bytes(provenance)), strict=False):
            staged.enter_context(storage.atomic_file(out / name)).write_bytes(data)
        write_report(out, describe(entry, truth, result, test_frames, notes, provenance))
    return Outcome([out / name for name in _RESULTS], result.summary(), notes)


def _declaration(signer: str | None, file: str | Path | None) -> Declaration:
    if signer is not None and file is None:
        return Declaration.signed_by(signer)
    if file is not None and signer is None:
        return Declaration.read(file)
    raise InputError('The declaration is your word: give either signer="Your Name" or declaration=, your signed file.')


def _load(checkpoint: Checkpoints, thorough: bool) -> "Detector":
    from lidar_sim2real.detection.detector import Detector

    return Detector.load(checkpoint, thorough)


def _checked_simulation(detector: "Detector", guard: Guard) -> Simulation:
    """The generator of the training data, provided that the rules allow both it and the detector."""
    guard.check_entry(detector.provenance, "The checkpoint")
    simulation = detector.simulation
    if simulation.twin:
        if not simulation.twin.is_dir():
            raise InputError(f"The checkpoint was trained on the twin {simulation.twin}, which must still be there.")
        fitted = Generator(simulation).provenance()
        guard.check_entry(fitted, f"The twin {simulation.twin}")
        if not set(fitted.real_frames) <= set(detector.provenance.real_frames):
            raise InputError(f"The twin {simulation.twin} has changed since the checkpoint was trained on it.")
    return simulation


def _class_notes(classes: Sequence[str], track: Track) -> list[str]:
    names = {name: lumpi.track_class(name, track) for name in classes}
    if not any(names.values()):
        raise InputError(f"The detector's classes, {list(classes)}, have no match in the kit's, {track.class_names}.")
    changed = [f"{old} as {new or 'nothing'}" for old, new in names.items() if old.lower() != (new or "").lower()]
    return [f"The detector has other classes than this track. It submits {', '.join(changed)}."] if changed else []


def _train(
    experiment: DetectionExperiment | str | Path,
    track: Track,
    guard: Guard,
    real: str | Path | None,
    columns: int | None,
    seed: int,
    out: Path,
) -> tuple[Path, list[str]]:
    """The checkpoint, and what the stages have to say. What would be refused is refused before training."""
    from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint
    from lidar_sim2real.verbs.train import train

    settings = DetectionExperiment.load(experiment)
    if settings.labelled:
        raise InputError(f"An entry is trained on your synthetic data alone, so not on labelled={settings.labelled}.")
    if settings.start_from:
        guard.check_entry(Checkpoint.load(settings.start_from).provenance, f"The checkpoint {settings.start_from}")
    simulation, notes = lumpi.for_track(settings.simulation, track), []
    if real:
        notes = _fit_twin(real, simulation, guard, columns, seed, out / "twin")
        simulation = simulation.replace(twin=(out / "twin").resolve())
    guard.check_entry(Generator(simulation).provenance(), f"The twin {simulation.twin}")
    trained = train(settings, simulation=simulation, seed=settings.seed + seed, out=out / "training")
    return out / "training" / FILE_NAME, [*notes, *trained.notes]


def _fit_twin(
    real: str | Path, simulation: Simulation, guard: Guard, columns: int | None, seed: int, folder: Path
) -> list[str]:
    """Fit a twin, unless the one in `folder` is of these very frames and settings."""
    from lidar_sim2real.simulation.twin.store import FILE_NAME
    from lidar_sim2real.verbs.twin import twin

    assert guard.kit
    rig, bounds_m, stamp = simulation.sensor, simulation.site.bounds_m, folder / "inputs.json"
    records = [frame.record.digest() for frame in progress.track(guard.admit(real, columns), "Checking real frames")]
    inputs = json_bytes([records, rig.digest(), bounds_m, seed, version("lidar-sim2real")])

    def key() -> str:
        return hashlib.sha256(inputs + (folder / FILE_NAME).read_bytes()).hexdigest()

    with suppress(InputError, FileNotFoundError):
        if read_json(stamp) == key():
            return [*guard.notes, f"{folder} was already fitted to these frames."]
    kit = guard.kit.source
    fitted = twin(real=real, sensor=rig, kit=kit, bounds_m=bounds_m, columns=columns, seed=seed, out=folder)
    storage.write_json(stamp, key())
    return fitted.notes
