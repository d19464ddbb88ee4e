"""Tracking stored detections into the contest's layout, and scoring the tracks by its rules."""

from collections.abc import Mapping
from pathlib import Path

from lidar_sim2real import storage
from lidar_sim2real.challenges.apollo import files
from lidar_sim2real.challenges.apollo.score import labels_for, score_results
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, levelling
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.detections import read_detections
from lidar_sim2real.formats.recordings import (
    Recording,
    by_recording,
    find_trajectories,
    open_recordings,
    recording_notes,
)
from lidar_sim2real.formats.sequences import BySequence, each_frame
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.notes import counted
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.recordings import track_recordings
from lidar_sim2real.tracking.sensor_motion import with_poses

_RESULTS = (*files.TRACK_FILES, levelling.FILE_NAME, files.SCORES)


def write_tracks(
    source: str | Path,
    poses: str | Path | None,
    scans: BySequence[FrameFile] | None,
    reference: str | Path | None,
    settings: Tracking,
    offline: bool,
    animate: bool,
    out: Path,
) -> Outcome:
    """As the `track` verb."""
    stored = read_detections(source)
    unwanted = {files.ANIMATION: not animate, files.SCORES: not reference, levelling.FILE_NAME: not stored.levellings}
    written = [out / name for name in _RESULTS if not unwanted.get(name)]
    storage.check_replaceable(*written)
    poses = poses or (reference if reference and find_trajectories(reference) else None)
    recordings = open_recordings(stored.boxes, poses, settings.rate_hz)
    detections = by_recording(stored.boxes, recordings)
    levellings = by_recording(stored.levellings, recordings) if stored.levellings else None
    labels = labels_for(recordings, stored.boxes, reference) if reference else None
    if scans and poses is None:
        clouds = _scans_of(recordings, scans)
        recordings = {name: with_poses(each, clouds[name], detections[name]) for name, each in recordings.items()}

    tracks = track_recordings(recordings, detections, settings, levellings, offline=offline)
    ids = {(name, id_) for name, frames in tracks.items() for boxes in frames.values() for id_ in boxes.ids.tolist()}
    notes = [
        f"{counted(len(ids), 'track')} in {counted(len(each_frame(tracks)), 'frame')}.",
        *files.unscored_notes(tracks, kept_in=files.STATES),
        *recording_notes(recordings),
    ]
    if offline:
        notes.append("These tracks are offline: they use later frames, which the contest does not allow.")
    scores: dict[str, float | None] = {}
    if labels:
        scoring = score_results(apollo.Results(detections, tracks), labels)
        scores = {name: scoring.scores[name] for name in ("MOTA", "mismatch_rate")} | scoring.velocity_scores(
            recordings
        )
        notes += scoring.notes

    with storage.results(out, _RESULTS) as staged:
        files.write_results(staged, apollo.TRACKS, tracks)
        files.write_states(staged, tracks, recordings)
        if animate:
            files.write_animation(staged, tracks, recordings, levellings)
        if levellings:
            files.write_levellings(staged, levellings)
        if labels:
            (staged / files.SCORES).write_bytes(json_bytes(scores))
    return Outcome(written, scores, notes)


def _scans_of(recordings: Mapping[str, Recording], scans: BySequence[FrameFile]) -> BySequence[FrameFile]:
    clouds = by_recording(scans, recordings)
    for name, recording in recordings.items():
        if missing := [frame for frame in recording.frames if frame not in clouds.get(name, ())]:
            raise InputError(
                f"frames= has no scan for frame {missing[0]} of sequence {name}. Give the scans that were detected."
            )
    return clouds
