"""Tracking whole recordings."""

from collections.abc import Mapping, Sequence

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.recordings import Recording
from lidar_sim2real.formats.sequences import BySequence
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.offline import track_offline
from lidar_sim2real.tracking.tracker import Tracker


def track_recordings(
    recordings: Mapping[str, Recording],
    detections: BySequence[Boxes],
    settings: Tracking,
    levellings: BySequence[Levelling] | None = None,
    *,
    offline: bool = False,
) -> BySequence[Boxes]:
    """Each recording by itself, with ids from 0. Detections and tracks are in the frames' own axes."""
    tracks = {}
    for name, recording in progress.track(recordings.items(), "Tracking"):
        boxes = [detections[name][frame] for frame in recording.frames]
        try:
            if levellings is None or all(levelling.is_identity for levelling in levellings[name].values()):
                found = _track(boxes, recording.poses, recording.times_s, settings, offline)
            else:
                per_frame = [levellings[name][frame] for frame in recording.frames]
                level = list(map(Levelling.to_level, per_frame, boxes))
                found = _track(level, level_poses(recording, per_frame), recording.times_s, settings, offline)
                found = list(map(Levelling.to_frame, per_frame, found))
        except InputError as error:
            raise InputError(f"Sequence {name} can't be tracked. {error}") from error
        tracks[name] = dict(zip(recording.frames, found, strict=True))
    return tracks


def level_poses(recording: Recording, levellings: Sequence[Levelling]) -> np.ndarray:
    """(N, 4, 4) from each frame's level axes to a level world.

    A fixed sensor's world, like that of odometry, is as tilted as the sensor, so the first frame's ground levels it.
    """
    poses = recording.poses @ np.linalg.inv([levelling.pose for levelling in levellings])
    first = next((row for row, levelling in enumerate(levellings) if not levelling.is_identity), None)
    if first is None:
        return poses
    x, y, z = poses[first, :3, 2]
    return make_pose(pitch=-np.arcsin(np.clip(x, -1, 1)), roll=np.arctan2(y, z)) @ poses


def _track(
    frames: list[Boxes], poses: np.ndarray, times_s: np.ndarray, settings: Tracking, offline: bool
) -> list[Boxes]:
    if offline:
        return track_offline(frames, poses, times_s, settings)
    return list(map(Tracker(settings).update, frames, poses, times_s))
