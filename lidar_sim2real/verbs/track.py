"""The `track` verb."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from lidar_sim2real.outcome import Outcome
from lidar_sim2real.tracking.config import DEFAULTS, Confidence, Rate, ScoreMode, Tracking


def track(
    *,
    detections: str | Path,
    poses: str | Path | None = None,
    frames: str | Path | None = None,
    reference: str | Path | None = None,
    min_confidence: Confidence = DEFAULTS.min_confidence,
    max_lost_s: PositiveFloat = DEFAULTS.max_lost_s,
    scores: ScoreMode = DEFAULTS.scores,
    rate_hz: Rate = DEFAULTS.rate_hz,
    offline: bool = False,
    animate: bool = True,
    columns: PositiveInt | None = None,
    topic: str | None = None,
    out: str | Path = "outputs/track",
) -> Outcome:
    """Link any detector's boxes into tracks with ids and velocities.

    Args:
        detections: what detect wrote, or any folder or zip of `<sequence>/<frame>.txt` with lines `type box score`.
        poses: the contest's, TUM or KITTI pose files, unless they lie with the reference. A fixed sensor needs none.
        frames: the scans that were detected, to estimate the poses from if there are none.
        reference: labels with track ids to score against, in the contest's layout or as simulate writes them.
        min_confidence: the confidence from which a track is reported.
        max_lost_s: how long a track waits, unreported, for its next detection.
        scores: `auto` adapts to how the detector scores; `calibrated` takes scores as probabilities.
        rate_hz: frame numbers per second, used where neither the poses nor the frames' names give times.
        offline: also use later frames, to smooth tracks and fill their gaps.
        animate: write trails.gif.
        columns: values per point in .bin files, where their layout doesn't say.
        topic: which of a bag's point cloud topics to read, if it has several.
        out: the folder to write to.

    Examples:
        lidar-sim2real track detections=outputs/detect poses=pose.zip
        lidar-sim2real track detections=outputs/detect frames=drive.bag
        lidar-sim2real track detections=roadside_boxes rate_hz=20 offline=true
    """
    from lidar_sim2real.challenges.apollo.tracks import write_tracks
    from lidar_sim2real.formats.recordings import find_trajectories
    from lidar_sim2real.formats.sequences import find_sequences

    settings = Tracking(min_confidence=min_confidence, max_lost_s=max_lost_s, scores=scores, rate_hz=rate_hz)
    poses = poses or (frames if frames and find_trajectories(frames) else None)
    scans = find_sequences(frames, columns, topic) if frames and not poses else None
    return write_tracks(detections, poses, scans, reference, settings, offline, animate, Path(out))
