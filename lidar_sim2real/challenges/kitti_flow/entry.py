"""The estimates in the benchmark's zip, with their scores, provenance and report."""

from pathlib import Path

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.kitti_flow.report import SCORE_FILES, pair_pictures, write_scores
from lidar_sim2real.challenges.kitti_flow.rules import LOCAL_NOTE, entry_name
from lidar_sim2real.challenges.kitti_flow.score import Scorer, coverage_note
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.flow import decode_flow, encode_kitti_png
from lidar_sim2real.formats.flow_folders import PAIR_COUNT, TruthFolder
from lidar_sim2real.guard.flow import check_untrained
from lidar_sim2real.outcome import Outcome

PICTURED_PAIRS = 4
_FILES = ("submission.zip", "provenance.json", *SCORE_FILES)


def write_entry(
    estimator: FlowEstimator, numbers: list[int], files: PairFiles, truths: TruthFolder | None, out: Path
) -> Outcome:
    """`numbers` are the benchmark's for the pairs in `files`."""
    written = [out / name for name in _FILES]
    storage.check_replaceable(*written)
    if truths and set(numbers).isdisjoint(truths.numbers):
        raise InputError(f"{truths.source} has ground truth for none of the pairs whose scans were found.")
    check_untrained(estimator.provenance, [scan for pair in files.pairs for scan in pair])

    entry = {}
    scorer = Scorer()
    pictures = []
    flows = progress.track(estimator.along(files, full_image=True), "Estimating flow", len(files))
    for number, (flow, _) in zip(numbers, flows, strict=True):
        name = entry_name(number)
        entry[name] = encode_kitti_png(flow)
        truth = truths[number] if truths and number in truths.numbers else None
        if truth:
            scorer.add(Path(name).name, decode_flow(entry[name], name), truth)  # as it is stored
        if len(entry) <= PICTURED_PAIRS:
            pictures += pair_pictures(name, flow, truth)

    notes = [LOCAL_NOTE, f"It holds {len(entry)} of the {PAIR_COUNT} training pairs: those whose scans were found."]
    if truths:
        notes += [coverage_note(len(scorer.by_pair), len(truths.numbers)), *scorer.notes]
    provenance = estimator.provenance.model_dump(mode="json")
    with storage.results(out, _FILES) as staged:
        (staged / "submission.zip").write_bytes(zip_bytes(entry))
        storage.write_json(staged / "provenance.json", provenance)
        write_scores(staged, scorer, notes, pictures, provenance)
    return Outcome(written, scorer.scores(), notes)
