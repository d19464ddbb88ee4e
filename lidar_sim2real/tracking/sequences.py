"""Tracking whole sequences."""

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.apollo import BySequence, StampedPose
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.tracking.offline import track_offline
from lidar_sim2real.tracking.tracker import Tracker, Tracking


def track_sequences(
    detections: BySequence[Boxes], poses: BySequence[StampedPose], settings: Tracking, *, offline: bool = False
) -> BySequence[Boxes]:
    """Each sequence by itself, with ids from 0."""
    tracks = {}
    for name, frames in progress.track(detections.items(), "Tracking"):
        boxes, stamps = list(frames.values()), [poses[name][number] for number in frames]
        inputs = boxes, [stamp.pose for stamp in stamps], [stamp.time_s for stamp in stamps]
        try:
            found = track_offline(*inputs, settings) if offline else list(map(Tracker(settings).update, *inputs))
        except InputError as error:
            raise InputError(f"Sequence {name} can't be tracked. {error}") from error
        tracks[name] = dict(zip(frames, found, strict=True))
    return tracks
