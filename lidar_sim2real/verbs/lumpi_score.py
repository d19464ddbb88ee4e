"""UrbanTwin behind the `score` verb."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from lidar_sim2real import storage
from lidar_sim2real.challenges.lumpi_score import REJECTED, score_entry
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.kit import Reference
from lidar_sim2real.formats.submission import read_submission
from lidar_sim2real.formats.text import read_json
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.page import write_report
from lidar_sim2real.verbs.lumpi_report import describe


def score_lumpi(submission: Path, reference: Path, out: Path) -> Outcome:
    scores_path, report_path = out / "scores.json", out / "report.html"
    storage.check_replaceable(scores_path, report_path)
    truth = Reference.open(reference)
    if not submission.exists():
        raise InputError(f"{submission} does not exist.")
    try:
        entry = read_submission(submission, truth.track)
    except InputError as error:
        storage.write_json(scores_path, REJECTED)  # as the organisers do, so no older score stands for this entry
        storage.remove(report_path)
        raise InputError(f"{submission} is rejected. {error}") from error
    result = score_entry(entry, truth)
    storage.write_json(scores_path, result.scores)
    write_report(out, describe(entry, truth, result, truth.test_frames, result.notes, _provenance_of(submission)))
    return Outcome([scores_path, report_path], result.summary(), result.notes)


def _provenance_of(submission: Path) -> dict[str, Any]:
    """What `submit` left beside this very zip."""
    with suppress(InputError):
        record = read_json(submission.parent / "provenance.json")
        digest = hashlib.sha256(read_bytes(submission)).hexdigest()
        if isinstance(record, dict) and record.get("submission_sha256") == digest:
            return record
    return {}
