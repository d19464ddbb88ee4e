"""The last stage of an entry: from an allowed model to the zip, its checks and its papers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lidar_sim2real import storage
from lidar_sim2real.challenges.urbantwin import advice, demo, entry, rules
from lidar_sim2real.challenges.urbantwin.data_use import data_use
from lidar_sim2real.challenges.urbantwin.declaration import Signature, declare
from lidar_sim2real.challenges.urbantwin.health import Health, check_health, labelled_figures
from lidar_sim2real.challenges.urbantwin.post_processing import PostProcessing
from lidar_sim2real.challenges.urbantwin.report import describe
from lidar_sim2real.challenges.urbantwin.score import score_entry, unscored
from lidar_sim2real.challenges.urbantwin.site import RealSite
from lidar_sim2real.challenges.urbantwin.submission import pack, read_submission
from lidar_sim2real.challenges.urbantwin.tuning import Tuning, tune
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kit import Kit, Reference
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.guard.provenance import RealFrame
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_sweep_run
from lidar_sim2real.report.charts import training_charts
from lidar_sim2real.report.notes import found_note
from lidar_sim2real.report.page import write_report
from lidar_sim2real.report.tables import align

RESULTS = ("submission.zip", "scores.json", "provenance.json", "report.html", "health.json", "data_use.md")
_CHECKING = "To check the finished detector without labels, its boxes were compared with what moves in these frames."
_BACKGROUND = "Boxes score lower if they lie on structure that stands still in these frames. No label was used."
_CHOOSING = "The convention and the post-processing were chosen by cross-validation on these frames' labels."
_MEASURING = "AP was measured on these frames' labels, and nothing was chosen by it."


def build_entry(
    model: rules.AllowedModel,
    guard: Guard,
    truth: Reference | None,
    site: RealSite | None,
    labelled: LabelledSet | None,
    signature: Signature | None,
    seed: int,
    stage_notes: list[str],
    out: Path,
) -> Outcome:
    """Without a kit in the guard and a reference, on a simulated kit."""
    declaration, notes = declare(model.provenance, signature)
    kit = guard.kit
    is_demo = kit is None
    if kit is None or truth is None:
        kit = Kit.open(demo.write_kit(out / "demo_kit", model.simulation.replace(labels=model.detector.convention)))
        truth = Reference.open(kit.source)
        notes.insert(0, demo.NOTE)
    track = truth.track
    notes += [*stage_notes, *entry.class_notes(model.detector.class_kinds, track)]
    # The checks judge the network, so they come before any fitting or post-processing.
    health = None if is_demo else check_health(*model.beside_shipped(), model.simulation, track, site)

    steps = PostProcessing.for_track(track, has_background=site is not None)
    tuning = tune(model.detector, labelled, track, site, steps) if labelled and site else None
    if tuning:
        model = model.fitted(tuning.convention) if tuning.convention != model.detector.convention else model
        steps = tuning.post_processing
        notes += tuning.notes
    notes.append(model.detector.convention_note)

    predictions, refusals = entry.detect_test_frames(model.detector, kit, track)
    if health is None:
        health = _demo_health(model, kit, truth, predictions)
    else:
        predictions = {
            name: _finished(boxes, kit.test_frames[name], steps, site) for name, boxes in predictions.items()
        }
        notes.append(f"Post-processing: {steps.description()}.")
    content = pack(entry.submitted_frames(model.simulation, track, seed), predictions, declaration)
    submitted = read_submission(content, track)  # checked and scored as the server would read it
    if is_sweep_run() and (objection := rules.tuning_objection(truth, kit)):
        result = unscored(submitted, f"This run of a sweep is not scored: {objection}. {rules.SWEEP_ADVICE}")
    else:
        result = score_entry(submitted, truth)
    notes += [*refusals, found_note(predictions.values()), *advice.unmeasured_notes(result.scores), *result.notes]

    further_uses = _further_uses(site, steps, tuning)
    record = _record(content, model, further_uses, guard, seed) | ({} if is_demo else {"post_processing": vars(steps)})
    validated = tuning.scores() if tuning else {}
    scores = result.summary() | validated
    page = describe(submitted, truth, result, kit.test_frames, notes, record)
    page = replace(
        page,
        alerts=health.alerts(),
        advice=advice.next_steps(health, model.provenance, is_demo, model.detector.is_thorough, bool(tuning)),
        charts=training_charts(model.files[0].with_name("metrics.csv")),
        tables=[health.table(), *([tuning.table()] if tuning else []), *page.tables],
    )
    with storage.results(out, reversed(RESULTS)) as staged:  # the zip is replaced last
        (staged / "submission.zip").write_bytes(content)
        (staged / "scores.json").write_bytes(json_bytes(result.scores))
        (staged / "provenance.json").write_bytes(json_bytes(record))
        (staged / "health.json").write_bytes(json_bytes(health.record() | {"validation": validated}))
        (staged / "data_use.md").write_bytes(data_use(track, model.provenance, further_uses, len(guard.left_out)))
        write_report(staged, page)
    checks = health.table()
    summary = f"{align(list(scores.items()))}\n\n{align([checks.columns, *checks.rows])}"
    return Outcome([out / name for name in RESULTS], scores, notes, summary, health.alerts())


def _finished(boxes: Boxes, frame: Path, steps: PostProcessing, site: RealSite | None) -> Boxes:
    return steps(boxes, site.structure_shares(read_cloud(frame), boxes) if site else None)


def _demo_health(model: rules.AllowedModel, kit: Kit, truth: Reference, predictions: Mapping[str, Boxes]) -> Health:
    """The demo's own frames are simulated and unseen, so no others are needed."""
    track = truth.track
    labels = read_predictions(truth.labels, scored=False) if truth.labels else {}
    _, shipped = model.beside_shipped()
    of_shipped = entry.detect_test_frames(shipped, kit, track)[0] if shipped else predictions
    own, others = (labelled_figures(boxes, labels, track.class_names) for boxes in (predictions, of_shipped))
    return Health.of(own, others, len(labels))


def _further_uses(site: RealSite | None, steps: PostProcessing, tuning: Tuning | None) -> dict[str, list[RealFrame]]:
    """The real frames behind the entry that are not behind its model."""
    uses = {}
    if site:
        uses[_CHECKING] = list(site.records.values())
    if site and steps.background_weight < 1:
        uses[_BACKGROUND] = list(site.records.values())
    if tuning:
        uses |= {_CHOOSING: tuning.chosen_on, _MEASURING: tuning.held_out}
    return uses


def _record(
    content: bytes,
    model: rules.AllowedModel,
    further_uses: Mapping[str, Sequence[RealFrame]],
    guard: Guard,
    seed: int,
) -> dict[str, Any]:
    """The content of provenance.json."""
    return {
        "submission_sha256": hashlib.sha256(content).hexdigest(),
        "version": version("lidar-sim2real"),
        "submitted_frames_seed": seed,
        "convention": model.detector.convention.model_dump(mode="json", exclude={"fitted_to"}),
        "left_out": {path.name: reason for path, reason in guard.left_out.items()},
        **model.provenance.model_dump(mode="json", exclude={"real_frames": {"__all__": {"sketch"}}}),
        "further_uses": [
            {"use": sentence, "frames": [{"id": frame.id, "sha256": frame.sha256} for frame in frames]}
            for sentence, frames in further_uses.items()
        ],
    }
