"""KITTI Flow 2015 behind the `submit` and `score` verbs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.challenges import kitti_flow
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files, zip_bytes
from lidar_sim2real.formats.flow import FlowTruth, colour_flow, decode_flow, encode_kitti_png, tolerance_px
from lidar_sim2real.formats.flow_folders import TruthFolder, find_drives, find_mapping
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.page import Report, Table, write_report
from lidar_sim2real.report.pictures import Picture
from lidar_sim2real.storage import check_replaceable, write_atomic, write_json

PICTURED_PAIRS = 4


def submit_kitti_flow(
    *,
    frames: str | Path,
    checkpoint: str | Path | None = None,
    reference: str | Path | None = None,
    mapping: str | Path | None = None,
    calib: str | Path | None = None,
    grid_only: bool = False,
    columns: int | None = None,
    out: str | Path = "outputs/submit",
) -> Outcome:
    """Estimate every Flow 2015 pair whose scans lie under `frames`, pack the upload, and score it if possible."""
    from lidar_sim2real.flow.estimator import FlowEstimator, PairFiles
    from lidar_sim2real.guard.flow import check_untrained

    out = Path(out)
    written = [out / name for name in ("submission.zip", "scores.json", "provenance.json", "report.html")]
    check_replaceable(*written)
    if not (drives := find_drives(list_files(frames))):
        raise InputError(f"{frames} holds no scans.")
    mapping = Path(mapping) if mapping else find_mapping(frames, reference or frames)
    pairs = kitti_flow.benchmark_pairs(drives, mapping)
    truths = TruthFolder(reference) if reference else None
    if truths and not pairs.keys() & truths.numbers:
        raise InputError(f"{reference} has ground truth for none of the pairs whose scans are in {frames}.")
    estimator = FlowEstimator.load(checkpoint or "flow")
    check_untrained(estimator.provenance, [path for pair in pairs.values() for path in pair], columns)

    flows = estimator.along(PairFiles(list(pairs.values()), calib, None, columns, grid_only), full_image=True)
    entry, scorer, pictures = {}, kitti_flow.Scorer(), []
    for number, flow in progress.track(zip(pairs, flows, strict=True), "Estimating flow", len(pairs)):
        name = kitti_flow.entry_name(number)
        entry[name] = encode_kitti_png(flow)
        truth = truths[number] if truths and number in truths.numbers else None
        if truth:
            scorer.add(Path(name).name, decode_flow(entry[name], name), truth)  # what the server would read
        if len(entry) <= PICTURED_PAIRS:
            pictures += _pictures(name, flow, truth)

    scores = scorer.errors.scores() if truths else {}
    notes = [f"The zip holds {len(entry)} of Flow 2015's 200 pairs: those whose scans were found."]
    notes += [kitti_flow.coverage_note(len(scorer.by_pair), len(truths.numbers)), *scorer.notes] if truths else []
    provenance = estimator.provenance.model_dump(mode="json")
    write_atomic(written[0], zip_bytes(entry))
    write_json(written[1], {**scores, "pairs": scorer.by_pair})
    write_json(written[2], provenance)
    write_report(out, replace(_report(scorer, scores, notes), pictures=pictures, provenance=provenance))
    return Outcome(written, scores, notes)


def score_kitti_flow(*, submission: str | Path, reference: str | Path, out: str | Path = "outputs/score") -> Outcome:
    """Score a zip or folder against KITTI's training folder, or one flow file against another."""
    scorer = kitti_flow.score_entry(submission, reference)
    scores = scorer.errors.scores()
    written = [write_json(Path(out) / "scores.json", {**scores, "pairs": scorer.by_pair})]
    return Outcome([*written, write_report(Path(out), _report(scorer, scores, scorer.notes))], scores, scorer.notes)


def _report(scorer: kitti_flow.Scorer, scores: dict[str, float | None], notes: list[str]) -> Report:
    rows = [[name, *pair_scores.values()] for name, pair_scores in scorer.by_pair.items()]
    tables = [Table("Each pair", ["pair", *scores], rows, "EPE in pixels, the rest in per cent.")] if rows else []
    return Report("KITTI Flow 2015", notes, scores, kitti_flow.PUBLISHED if rows else {}, tables=tables)


def _pictures(name: str, flow: np.ndarray, truth: FlowTruth | None) -> list[Picture]:
    pictures = [Picture(name, colour_flow(flow), "Hue is direction, and saturation is length.")]
    if truth:
        excess = np.linalg.norm(flow - truth.flow, axis=-1) / tolerance_px(truth.flow)
        colours = np.array([(0, 0, 0), (50, 90, 190), (170, 210, 235), (230, 60, 40)], np.uint8)
        shades = 1 + (excess > 0.5) + (excess > 1) - np.isnan(excess)
        pictures.append(Picture("Its errors", colours[shades], "Red pixels are outliers; black ones have no truth."))
    return pictures
