"""Choosing an entry's convention and post-processing on permitted labels. The network stays as it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.challenges.urbantwin.entry import in_track_classes
from lidar_sim2real.challenges.urbantwin.permitted_labels import as_scored, person_sized_vans
from lidar_sim2real.challenges.urbantwin.post_processing import PostProcessing
from lidar_sim2real.challenges.urbantwin.site import RealSite, thinned_like_the_kit
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.labelling import Labeller
from lidar_sim2real.detection.calibration import Calibration, FoundFrame, folds_of
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.geometry.points import crop, without_null_returns
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.guard.provenance import Provenance, RealFrame
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.report.notes import counted
from lidar_sim2real.report.page import Table
from lidar_sim2real.report.tables import Cell

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

# Frames are dealt out in runs, as neighbours show the same objects. Those held out are spread over the time.
_RUNS = 6
_HELD_OUT_RUNS = (1, 4)
_LEAST_GAIN = 0.001  # in mAP, for a step to depart from its default

Scores = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Tuning:
    convention: LabelConvention
    post_processing: PostProcessing
    chosen_on: list[RealFrame]
    held_out: list[RealFrame]
    before: Scores  # on the frames held out, with the defaults
    after: Scores
    notes: list[str]

    def scores(self) -> Scores:
        scores = {f"validation_{name}": score for name, score in self.after.items()}
        return scores | {"validation_mAP_with_defaults": self.before["mAP"]}

    def table(self) -> Table:
        rows: list[list[Cell]] = [[name, self.before.get(name), score] for name, score in self.after.items()]
        caption = "On permitted frames that nothing was fitted to or chosen on. The test frames' labels may differ."
        return Table("Validation", ["Frames held out", "With the defaults", "As submitted"], rows, caption)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """A frame's detections under one convention, before any post-processing."""

    frame: FoundFrame
    boxes: Boxes  # in the track's classes and the frame's own axes
    structure_shares: np.ndarray


@dataclass(frozen=True, eq=False)
class _Judge:
    calibration: Calibration
    track: Track
    site: RealSite

    def draw(self, convention: LabelConvention, frames: Sequence[FoundFrame]) -> list[_Drawn]:
        label = Labeller(convention, self.calibration.learnt)
        drawn = []
        for frame in frames:
            boxes = in_track_classes(frame.levelling.to_frame(label(frame.objects)), self.track)
            points = _like_a_test_frame(frame.file.frame, self.track)
            drawn.append(_Drawn(frame, boxes, self.site.structure_shares(points, boxes)))
        return drawn

    def scores(self, drawn: Sequence[_Drawn], steps: PostProcessing) -> Scores:
        scorer = self.calibration.scorer
        return scorer.scores(
            [
                scorer.match(steps(each.boxes, each.structure_shares), each.frame.file, each.frame.levelling)
                for each in drawn
            ]
        )

    def best_steps(self, drawn: Sequence[_Drawn], default: PostProcessing) -> tuple[float, PostProcessing]:
        """With their mAP. Each change is tried once, and stays if it helps."""
        best = (self.scores(drawn, default)["mAP"] or 0, default)
        for change in default.changes():
            steps = replace(best[1], **change)
            if (mean_ap := self.scores(drawn, steps)["mAP"] or 0) > best[0] + _LEAST_GAIN:
                best = (mean_ap, steps)
        return best


def tune(detector: "Detector", frames: LabelledSet, track: Track, site: RealSite, default: PostProcessing) -> Tuning:
    """The fitted convention replaces the detector's own only if it is better in cross-validation."""
    found = _find_objects(detector, frames, track)
    runs = [[found[row] for row in rows] for rows in np.array_split(np.arange(len(found)), _RUNS)]
    chosen_on = [frame for number, run in enumerate(runs) if number not in _HELD_OUT_RUNS for frame in run]
    held_out = [frame for number in _HELD_OUT_RUNS for frame in runs[number]]

    start = detector.convention
    calibration = Calibration(detector.finisher.learnt, LabelledScorer(frames.source), start, may_switch=False)
    judge = _Judge(calibration, track, site)
    folds = progress.track(list(folds_of(chosen_on)), "Cross-validating")
    crossed = [each for others, fold in folds for each in judge.draw(calibration.fit(others), fold)]
    start_ap, start_steps = judge.best_steps(judge.draw(start, chosen_on), default)
    fitted_ap, fitted_steps = judge.best_steps(crossed, default)
    is_better = fitted_ap > start_ap
    convention, steps = (calibration.fit(chosen_on), fitted_steps) if is_better else (start, start_steps)

    before = judge.scores(judge.draw(start, held_out), default)
    after = judge.scores(judge.draw(convention, held_out), steps)
    outcome = "is used" if is_better else "is not used"
    notes = [
        f"The convention fitted to {counted(len(chosen_on), 'permitted frame')} {outcome}: its cross-validated mAP is "
        f"{fitted_ap:.3f}, against {start_ap:.3f}. The validation_ scores are of {len(held_out)} other frames.",
        *frames.notes,
    ]
    if vans := sum(int(person_sized_vans(file.boxes).sum()) for file in frames.files):
        notes.append(f"Ignored {counted(vans, 'label')} of vans that have a person's size.")
    records = _records(frames, chosen_on)
    if is_better:
        convention = convention.including(Provenance(real_frames=records))
    return Tuning(convention, steps, records, _records(frames, held_out), before, after, notes)


def _like_a_test_frame(file: FrameFile, track: Track) -> np.ndarray:
    return thinned_like_the_kit(crop(without_null_returns(file.read()), track.point_cloud_range))


def _find_objects(detector: "Detector", frames: LabelledSet, track: Track) -> list[FoundFrame]:
    """Implausible frames are passed over."""
    results = detector.objects_each([file.frame for file in frames.files], lambda file: _like_a_test_frame(file, track))
    return [
        FoundFrame(as_scored(file, track), *result)
        for result, file in zip(progress.track(results, "Detecting on labels", len(frames)), frames.files, strict=True)
        if not isinstance(result, ImplausiblePoints)
    ]


def _records(frames: LabelledSet, part: Sequence[FoundFrame]) -> list[RealFrame]:
    """Of those frames that are real."""
    paths = {frame.file.frame.path for frame in part}
    real = set(frames.provenance.real_frames)
    pairs = zip(frames.files, frames.records, strict=True)
    return [record for file, record in pairs if file.frame.path in paths and record in real]
