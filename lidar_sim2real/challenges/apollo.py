"""The Apollo contest's rules: what an entry holds, how its inputs fit together, and how it is scored."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.apollo import BySequence, Results, StampedPose
from lidar_sim2real.formats.kitti_poses import read_oxts_poses
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import contest
from lidar_sim2real.metrics.clear_mot import velocity_errors
from lidar_sim2real.metrics.matching import FrameMatch
from lidar_sim2real.tracking.assignment import distinct

Frames = Mapping[str, Collection[int]]  # each sequence's frame numbers

REQUIRED_RATE_HZ = 8
DETECTION_POINTS, TRACKING_POINTS = 80, 20
BASELINE = {
    "total": 35.12,
    "mAP": 0.3873,
    "AP_vehicle": 0.7543,
    "AP_pedestrian": 0.1269,
    "AP_cyclist": 0.2808,
    "MOTA": 0.2064,
    "mismatch_rate": 0.0560,
}
BASELINE_NOTE = (
    "The contest's baseline, comparable only on its own test data: "
    + ", ".join(f"{name} {value:g}" for name, value in BASELINE.items())
    + "."
)
_SAME_RESULT_IOU = 0.5
log = logging.getLogger(__name__)


def as_results(boxes: Boxes) -> Boxes:
    """The scored classes, once each: a box that is both Car and Truck is one vehicle, and its copy would be false."""
    classes = contest.in_scored_classes(boxes).names
    parts = (boxes[classes == name] for name in contest.CLASSES)
    joined = Boxes.join([part[distinct(part.values, part.scores, _SAME_RESULT_IOU)] for part in parts])
    return joined[np.argsort(-joined.scores, kind="stable")]


def poses_for(frames: Frames, source: str | Path | None, rate_hz: float) -> BySequence[StampedPose]:
    """A pose and a time for every frame, from the contest's or KITTI's files. Without any, the sensor is fixed."""
    if source is None:
        return {name: {n: StampedPose(np.eye(4), n / rate_hz) for n in numbers} for name, numbers in frames.items()}
    found = apollo.named_like(read_oxts_poses(source) or apollo.read_poses(source), frames)
    poses = {}
    for name, numbers in frames.items():
        if missing := [number for number in numbers if number not in found.get(name, ())]:
            raise InputError(f"{source} has no pose for frame {missing[0]} of sequence {name} ({len(missing)} in all).")
        poses[name] = {number: found[name][number] for number in numbers}
        steps = pairwise(poses[name].items())
        # Times that stall, or that are not in seconds, would wreck every gate.
        if not all(0.05 < (b.time_s - a.time_s) * rate_hz / (m - n) < 200 for (n, a), (m, b) in steps):
            log.warning("The pose times of %s don't rise like seconds: using frame numbers at %g Hz.", name, rate_hz)
            poses[name] = {number: StampedPose(found[name][number].pose, number / rate_hz) for number in numbers}
    return poses


def labels_for(frames: Frames, reference: str | Path) -> BySequence[Boxes]:
    """The labels of those of `frames` that have any."""
    found = apollo.named_like(apollo.read_labels(reference, frames), frames)
    labels = {name: {n: found[name][n] for n in frames[name] if n in found[name]} for name in frames if name in found}
    if not any(labels.values()):
        raise InputError(
            f"{reference} labels none of these frames: it has the sequences {', '.join(found)}, "
            f"and the frames are from {', '.join(frames)}."
        )
    return labels


@dataclass(frozen=True, eq=False)
class Scoring:
    scores: dict[str, float | None]  # those that can be had come first
    detections: BySequence[FrameMatch]
    tracks: BySequence[FrameMatch]  # empty without tracks, or without ids in the labels
    notes: list[str]

    def velocity_scores(self, poses: BySequence[StampedPose]) -> dict[str, float | None]:
        errors: list[float] = []
        for name, frames in self.tracks.items():
            stamps = [poses[name][number] for number in frames]
            errors.extend(velocity_errors(list(frames.values()), [s.pose for s in stamps], [s.time_s for s in stamps]))
        return {"velocity_error_mps": contest.mean_or_none(errors)}


def score_results(results: Results, labels: BySequence[Boxes]) -> Scoring:
    """The contest's table. Every labelled frame needs its results."""
    notes = []
    tracks = _match(results.tracks, labels, "tracking") if results.tracks is not None else {}
    detections = _match(results.detections, labels, "detection") if results.detections is not None else tracks
    if results.detections is None:
        notes.append("There are no detection results, so AP is that of the tracks' boxes.")
    if results.tracks is None:
        notes.append("There are no tracking results, so there is no MOTA and no total.")
    elif any((boxes.ids < 0).any() for boxes in apollo.each_frame(labels)):
        tracks = {}
        notes.append("The labels have no track ids, so there is no MOTA and no total.")
    parts = contest.detection_scores(apollo.each_frame(detections))
    parts |= contest.tracking_scores([list(frames.values()) for frames in tracks.values()])
    mean_ap, mota = parts["mAP"], parts["MOTA"]
    total = None if mean_ap is None or mota is None else DETECTION_POINTS * mean_ap + TRACKING_POINTS * mota
    if unlabelled := len(apollo.each_frame(results.detections or results.tracks or {})) - len(
        apollo.each_frame(labels)
    ):
        notes.append(f"Frames without labels were not scored: {unlabelled}.")
    scores = dict(sorted({"total": total, **parts}.items(), key=lambda item: item[1] is None))
    return Scoring(scores, detections, tracks, notes)


def _match(results: BySequence[Boxes], labels: BySequence[Boxes], kind: str) -> BySequence[FrameMatch]:
    results = apollo.named_like(results, labels)
    if missing := [f"{name}/{n}.txt" for name in labels for n in labels[name] if n not in results.get(name, ())]:
        raise InputError(
            f"The {kind} results lack {missing[0]} ({len(missing)} in all). The contest wants a file for every frame, "
            "empty if nothing was found. To score part of a set, give only that part's labels as the reference."
        )
    return {name: {n: contest.match(results[name][n], labels[name][n]) for n in labels[name]} for name in labels}
