"""The stages before detection: a twin of the site, and a detector trained on it."""

import logging
from pathlib import Path

from lidar_sim2real.challenges.urbantwin.duration import say_duration
from lidar_sim2real.challenges.urbantwin.entry import convention_of, for_track
from lidar_sim2real.challenges.urbantwin.rules import shipped_ancestors
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.training import train_detector
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.report.twin import write_twin
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.fitting import fit_twin
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint

log = logging.getLogger(__name__)


def train_for_track(
    experiment: DetectionExperiment, track: Track, guard: Guard, real: list[FrameFile], seed: int, out: Path
) -> tuple[Path, list[str]]:
    """The checkpoint, and what the stages have to say. What would be refused is refused before any long work."""
    if guard.kit:
        experiment = experiment.replace(kit=guard.kit.source)
    if experiment.convention and experiment.convention.fitted_to:
        guard.check_entry(Provenance(real_frames=list(experiment.convention.fitted_to)), "The experiment's convention")
    else:
        experiment = experiment.replace(convention=convention_of(track))
    if labelled := experiment.labelled_set():
        guard.check_entry(labelled.provenance, "A model with these labelled frames")
    if experiment.start_from:
        guard.check_entry(Checkpoint.load(experiment.start_from).provenance, f"The checkpoint {experiment.start_from}")
        if shipped_ancestors(experiment.start_from):
            log.warning("%s is not your own work, so the declaration will not be signed.", experiment.start_from)

    simulation = for_track(experiment.simulation, track)
    if track.is_v2x_real and experiment.densities == DetectionExperiment.load("lumpi").densities:
        # Those thin five sensors' points. V2X-Real's one sensor keeps most of its own.
        experiment = experiment.replace(densities=[1], validation=experiment.validation.replace(densities=None))
    say_duration(experiment.replace(simulation=simulation), out / "training")
    notes = []
    if real:
        fitted = fit_twin(real, guard, simulation.sensor, track.point_cloud_range, seed, reuse_from=out / "twin")
        notes = write_twin(fitted, out / "twin").notes
        simulation = simulation.replace(twin=(out / "twin").resolve())
    guard.check_entry(Generator(simulation).provenance(), "A model of this simulation")
    trained = train_detector(experiment.replace(simulation=simulation, seed=experiment.seed + seed), out / "training")
    notes += [note for note in trained.notes if not note.startswith("Class names")]  # the entry has the last word
    return out / "training" / FILE_NAME, notes
