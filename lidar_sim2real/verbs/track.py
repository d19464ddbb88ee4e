"""The `track` verb."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from lidar_sim2real import storage
from lidar_sim2real.challenges.apollo import labels_for, poses_for, score_results
from lidar_sim2real.formats import apollo
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.tracking.sequences import track_sequences
from lidar_sim2real.tracking.tracker import Tracking
from lidar_sim2real.verbs import apollo_files

FIXED_SENSOR_NOTE = "Without poses, the sensor was taken to be fixed. On a vehicle, give poses=."
OFFLINE_NOTE = "These tracks are offline: they use later frames, which the contest does not allow."


def track(
    *,
    detections: str | Path,
    poses: str | Path | None = None,
    reference: str | Path | None = None,
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.7,
    max_lost_s: PositiveFloat = 3.0,
    scores: Literal["auto", "calibrated"] = "auto",
    rate_hz: PositiveFloat = 10.0,
    offline: bool = False,
    animate: bool = True,
    out: str | Path = "outputs/track",
) -> Outcome:
    """Link any detector's boxes into tracks with ids and velocities.

    Args:
        detections: a folder or zip of `<sequence>/<frame>.txt`, with a line `type box score` for each object.
        poses: the contest's pose files, or KITTI's with `oxts`. Leave it out for a fixed sensor.
        reference: labels with track ids, to score against.
        min_confidence: how likely to be right a track's box must be to be reported.
        max_lost_s: how long a track waits, unreported, for its next detection.
        scores: `auto` adapts to how the detector scores; `calibrated` takes scores as probabilities.
        rate_hz: frame numbers per second, used where there are no poses to give the times.
        offline: also use later frames, to smooth tracks and fill their gaps.
        animate: write trails.gif.
        out: the folder to write to.

    Examples:
        lidar-sim2real track detections=outputs/detect/detection_result poses=pose.zip
        lidar-sim2real track detections=roadside_boxes rate_hz=20 offline=true
    """
    out = Path(out)
    settings = Tracking(min_confidence=min_confidence, max_lost_s=max_lost_s, scores=scores, rate_hz=rate_hz)
    extras = out / apollo_files.ANIMATION, out / "scores.json"
    wanted = [path for path, on in zip(extras, (animate, reference), strict=True) if on]
    storage.check_replaceable(*apollo_files.result_paths(out, apollo.TRACKS), out / apollo_files.STATES, *wanted)
    results = apollo.read_results(detections)
    boxes = results.detections or results.tracks or {}
    stamps = poses_for(boxes, poses, rate_hz)
    labels = labels_for(boxes, reference) if reference else None

    tracks = track_sequences(boxes, stamps, settings, offline=offline)
    storage.remove(*extras)
    written = [*apollo_files.write_results(out, apollo.TRACKS, tracks), apollo_files.write_states(out, tracks, stamps)]
    if animate:
        written.append(apollo_files.write_animation(out, tracks, stamps))
    notes = [FIXED_SENSOR_NOTE] * (poses is None) + [OFFLINE_NOTE] * offline
    figures: dict[str, float | None] = {}
    if labels:
        scoring = score_results(apollo.Results(boxes, tracks), labels)
        figures = {name: scoring.scores[name] for name in ("MOTA", "mismatch_rate")} | scoring.velocity_scores(stamps)
        written.append(storage.write_json(extras[1], figures))
        notes += scoring.notes
    count = sum(len({id_ for frame in frames.values() for id_ in frame.ids.tolist()}) for frames in tracks.values())
    return Outcome(written, figures, [f"{count:,} tracks in {len(apollo.each_frame(tracks)):,} frames.", *notes])
