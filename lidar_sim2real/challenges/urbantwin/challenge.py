"""From a starting kit to a checked and scored zip: twin, train, detect, pack."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from lidar_sim2real import storage
from lidar_sim2real.challenges.base import Challenge
from lidar_sim2real.challenges.urbantwin import assembly, demo, entry, rules, warm_up
from lidar_sim2real.challenges.urbantwin.declaration import read_signature
from lidar_sim2real.challenges.urbantwin.permitted_labels import open_validation
from lidar_sim2real.challenges.urbantwin.report import describe
from lidar_sim2real.challenges.urbantwin.score import REJECTED, score_entry
from lidar_sim2real.challenges.urbantwin.site import RealSite
from lidar_sim2real.challenges.urbantwin.submission import read_submission
from lidar_sim2real.conventions.config import load_convention
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.formats.kit import Reference
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.formats.v2x_real import of_the_tracks_sensor
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process, is_sweep_run
from lidar_sim2real.report.page import write_report

_SCORE_RESULTS = ("scores.json", "report.html")


class UrbanTwin(Challenge):
    def submit(
        self,
        *,
        kit: str | Path | None = None,
        signer: str | None = None,
        declaration: str | Path | None = None,
        real: str | Path | None = None,
        validation_set: str | Path | None = None,
        experiment: DetectionExperiment | str | Path | None = None,
        checkpoint: str | Path | Sequence[str | Path] | None = None,
        convention: str | Path | None = None,
        reference: str | Path | None = None,
        thorough: bool | None = None,
        columns: int | None = None,
        topic: str | None = None,
        seed: NonNegativeInt = 0,
        out: Path,
    ) -> Outcome:
        """Build an entry. Without a kit, a demo on simulated data.

        Args:
            kit: the organisers' starting kit, a folder or zip.
            signer: your name, to sign the declaration with.
            declaration: your own signed .txt or .pdf, in place of signer.
            real: unlabelled real frames. A twin is fitted to them, for training and the submitted frames alike.
            validation_set: or just validation=. Permitted labelled frames, to fit boxes and post-processing to.
            experiment: how to train, by default the lumpi preset. Its settings, such as steps, are options too.
            checkpoint: a shipped name or a path, to skip training. Several detectors in a list are fused.
            convention: how boxes are named and drawn: a preset or a file. By default, the challenge's own.
            reference: what to score against, by default the kit's own reference.
            thorough: fuse flipped and turned views of each frame, for slower and better detection. On with a kit.
            columns: the number of values for each point in the .bin files of real, where that is ambiguous.
            topic: which of a bag's point cloud topics to read, if it has several.
            seed: fixes the twin, the training and the submitted frames.
            out: the folder to write to.
        """
        if checkpoint and (real or experiment):
            other = "real=" if real else "experiment= or its settings"
            raise InputError(
                f"checkpoint= skips training, so it can't go with {other}: the submitted frames must come from the "
                "generator that made the training data. Leave out one of the two."
            )
        if kit is None and (real or reference or validation_set):
            raise InputError("real=, validation= and reference= need kit=, the organisers' starting kit.")
        storage.check_replaceable(*(out / name for name in assembly.RESULTS))
        signature = read_signature(signer, declaration) if kit is not None or signer or declaration else None
        guard = Guard(kit)
        truth = Reference.open(reference or guard.kit.source) if guard.kit else None
        if guard.kit and truth:
            entry.check_test_frames(guard.kit, truth.track)

        track = truth.track if truth else demo.demo_track()
        if convention:
            fitted_to = list(load_convention(convention).fitted_to)
            guard.check_entry(Provenance(real_frames=fitted_to), f"The convention {convention}")

        real_frames = of_the_tracks_sensor(find_frames(real, columns, topic)) if real else []
        labelled = open_validation(validation_set, guard.kit.source, columns) if validation_set and guard.kit else None
        thorough = guard.kit is not None if thorough is None else thorough
        notes: list[str] = []
        packages: Sequence[str] = ()
        if not checkpoint and (guard.kit or experiment):
            from lidar_sim2real.challenges.urbantwin.training import train_for_track

            settings = DetectionExperiment.load(experiment or "lumpi")
            checkpoint, notes = train_for_track(settings, track, guard, real_frames, seed, out)
            packages = sorted(settings.model.packages())
            if not is_main_process():
                return Outcome()
        checkpoint = checkpoint or "lumpi"
        checkpoints = [checkpoint] if isinstance(checkpoint, str | Path) else list(checkpoint)
        warm_up.start()
        model = rules.load_allowed_model(checkpoints, convention, track, guard, thorough, packages)
        site_frames = real_frames or [file.frame for file in (labelled.files if labelled else [])]
        site = RealSite.read(site_frames, guard, track) if site_frames else None
        return assembly.build_entry(model, guard, truth, site, labelled, signature, seed, notes, out)

    def score(self, *, submission: Path, reference: Path, out: Path) -> Outcome:
        storage.check_replaceable(*(out / name for name in _SCORE_RESULTS))
        truth = Reference.open(reference)
        if is_sweep_run() and (objection := rules.tuning_objection(truth)):
            raise InputError(f"A sweep may not be scored here: {objection}. {rules.SWEEP_ADVICE}")
        if not submission.exists():
            raise InputError(f"{submission} does not exist.")
        try:
            submitted = read_submission(submission, truth.track)
        except InputError as error:
            with storage.results(out, _SCORE_RESULTS) as staged:  # so that no older score stands for this entry
                (staged / "scores.json").write_bytes(json_bytes(REJECTED))
            raise InputError(f"{submission} is rejected. {error}") from error
        result = score_entry(submitted, truth)
        report = describe(submitted, truth, result, truth.test_frames, result.notes, _provenance_beside(submission))
        with storage.results(out, _SCORE_RESULTS) as staged:
            (staged / "scores.json").write_bytes(json_bytes(result.scores))
            write_report(staged, report)
        return Outcome([out / name for name in _SCORE_RESULTS], result.summary(), result.notes)


def _provenance_beside(submission: Path) -> dict[str, Any]:
    """What `submit` left beside this very zip."""
    with suppress(InputError):
        record = read_json(submission.parent / "provenance.json")
        digest = hashlib.sha256(read_bytes(submission)).hexdigest()
        if isinstance(record, dict) and record.get("submission_sha256") == digest:
            return record
    return {}
