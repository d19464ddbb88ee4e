"""The score of an UrbanTwin entry, on either track, as the organisers' program gives it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from lidar_sim2real.challenges.urbantwin.submission import Submission, server_points
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kit import Reference, Track
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.points import crop
from lidar_sim2real.metrics.average_precision import RECALLS_11, RECALLS_40, Ranking, rank
from lidar_sim2real.metrics.realism import DISTANCES, realism_distances

DETECTION_WEIGHT = 0.6
REALISM_WEIGHT = 0.4
REJECTED = {"score_combined": 0.0, "score_detection": 0.0, "score_realism": 0.0, "valid_submission": 0}


@dataclass(frozen=True, eq=False)
class Result:
    scores: dict[str, float | None]  # the organisers' keys at their rounding; None for what can't be measured
    rankings: dict[str, Ranking]  # in 3D at IoU 0.5, for the classes that have labels
    labels: dict[str, Boxes]
    notes: list[str]

    def summary(self) -> dict[str, float | None]:
        """The scores that could be measured, led by the most complete one."""
        return {name: value for name, value in self.scores.items() if value is not None}


def score_entry(submission: Submission, reference: Reference) -> Result:
    track = reference.track
    notes = list(submission.notes)
    labels = read_predictions(reference.labels, scored=False) if reference.labels else {}
    pairs = pairs_by_class(submission.predictions, labels, track.class_names)
    if not pairs and not reference.frames:
        raise InputError("The reference has neither labels in detection_gt.json nor frames in realism_reference/.")
    rankings = {name: rank(frames, 0.5) for name, frames in pairs.items()}
    means = {
        "mAP_3d_0.5_R40": _mean_ap(list(rankings.values())),
        "mAP_3d_0.5_R11": _mean_ap(list(rankings.values()), RECALLS_11),
        "mAP_3d_0.7_R40": _mean_ap([rank(frames, 0.7) for frames in pairs.values()]),
        "mAP_bev_0.5_R40": _mean_ap([rank(frames, 0.5, bev=True) for frames in pairs.values()]),
    }
    primary = means["mAP_3d_0.5_R40"]
    detection = None if primary is None else _scaled(primary, track.normalization["AP"])
    if detection is None:
        notes.append("The reference has no labels, so this is realism only: no detection or combined score.")
    elif unlabelled := submission.predictions.keys() - labels.keys():
        notes.append(f"{len(unlabelled)} test frames are not in {reference.labels}, so their boxes are not scored.")

    distances = _distances(submission.frames, reference, notes)
    realism = fmean(realism_terms(distances, track).values()) if distances else None
    combined = None if detection is None or realism is None else DETECTION_WEIGHT * detection + REALISM_WEIGHT * realism
    scores = {
        "score_combined": combined,
        "score_detection": detection,
        "score_realism": realism,
        **means,
        **{name: distances.get(name) for name in DISTANCES},
        "valid_submission": 1,
        **{
            f"AP_3d_0.5_R40_{name}": rankings[name].average_precision() if name in rankings else None
            for name in track.class_names
        },
    }
    return Result({key: _rounded(key, value) for key, value in scores.items()}, rankings, labels, notes)


def unscored(submission: Submission, reason: str) -> Result:
    """Of a valid entry that is not compared with its reference."""
    return Result({"valid_submission": 1}, {}, {}, [*submission.notes, reason])


def realism_terms(distances: Mapping[str, float | None], track: Track) -> dict[str, float]:
    """Each distance on the scale from 0, bad or not finite, to 1."""
    values = {name: distances.get(name) for name in DISTANCES}
    return {
        name: 1 - _scaled(value, track.normalization[name]) if value is not None and math.isfinite(value) else 0.0
        for name, value in values.items()
    }


def pairs_by_class(
    predictions: Mapping[str, Boxes], labels: Mapping[str, Boxes], classes: Sequence[str]
) -> dict[str, list[tuple[Boxes, Boxes]]]:
    """Predictions and labels frame by frame, in the label file's order, for each class that has labels."""
    pairs: dict[str, list[tuple[Boxes, Boxes]]] = {name: [] for name in classes}
    for frame, truth in labels.items():
        found = predictions.get(frame) or Boxes.of()
        found_names = np.strings.lower(found.names)
        true_names = np.strings.lower(truth.names)
        for name, frames in pairs.items():
            frames.append((found[found_names == name.lower()], truth[true_names == name.lower()]))
    return {name: frames for name, frames in pairs.items() if any(len(truth) for _, truth in frames)}


def _distances(frames: list[np.ndarray], reference: Reference, notes: list[str]) -> dict[str, float]:
    if not reference.frames:
        notes.append("The reference has no frames, so this is detection only: no realism or combined score.")
        return {}
    range_m = reference.track.point_cloud_range
    synthetic = np.concatenate([crop(points, range_m) for points in frames])
    real = np.concatenate([crop(reference_points(path, notes), range_m) for path in reference.frames])
    for side, points in (("submitted", synthetic), ("reference", real)):
        if not len(points):
            notes.append(f"The {side} frames have no points in range: realism is 0, and its distances are infinite.")
    return realism_distances(synthetic, real)


def reference_points(path: Path, notes: list[str]) -> np.ndarray:
    return server_points(read_bytes(path), path, notes) if path.suffix.lower() == ".bin" else read_cloud(path)[:, :3]


def _mean_ap(rankings: list[Ranking], recalls: np.ndarray = RECALLS_40) -> float | None:
    return fmean(ranking.average_precision(recalls) for ranking in rankings) if rankings else None


def _scaled(value: float, endpoints: tuple[float, float]) -> float:
    low, high = endpoints
    return (min(max(value, low), high) - low) / (high - low)


def _rounded(key: str, value: float | None) -> float | None:
    """The organisers write `Infinity`, which is not JSON; here it is null."""
    return round(value, 8 if key == "MMD" else 6) if value is not None and math.isfinite(value) else None
