"""The poses of a recording that came without any: a fixed sensor is recognised, and a moving one is followed."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.recordings import Recording
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import FEWEST_POINTS, ImplausiblePoints
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.tracking.odometry import Odometry, continued
from lidar_sim2real.tracking.scenery import FEWEST_CELLS, Scenery, plan_of, shared_by_shift

_SAMPLES = 6
_CELL_M = 0.2
_LEAST_KEPT_SHARE = 0.15  # a fixed sensor keeps 0.3, even where its scans are thinned at random
_LONGEST_GUESS_S = 0.55  # in which hard braking puts a guess a metre out


def with_poses(
    recording: Recording, clouds: Mapping[FrameId, FrameFile], road_users: Mapping[FrameId, Boxes]
) -> Recording:
    """The recording with its given poses, with a fixed sensor's, or with estimated ones. `pose_source` says which.

    `road_users` are the detections, in the frames' own axes: traffic says nothing of the sensor's motion.
    Estimated poses lead to the first frame's axes. If the scans don't confirm them, that is an InputError.
    """
    if recording.pose_source != "assumed":
        return recording
    # Frames from all over the recording, so that a slow or late start shows too.
    rows = np.unique(np.linspace(0, len(recording.frames) - 1, _SAMPLES).round().astype(int))
    sample = [recording.frames[row] for row in rows]
    mount = _mount(clouds[frame] for frame in sample)

    def scenery(frame: FrameId) -> Scenery:
        return Scenery.of(mount.points(clouds[frame].read()), mount.to_level(road_users[frame]))

    plans = [plan_of(scenery(frame).upright, _CELL_M) for frame in sample]
    fullest = max(plans, key=np.count_nonzero)
    if not any(has_moved(fullest, plan) for plan in plans):
        return replace(recording, pose_source="fixed")
    poses, guessed = _estimate(recording, scenery)
    poses = np.linalg.inv(mount.pose) @ poses @ mount.pose
    return replace(recording, poses=poses, pose_source="estimated", guessed=guessed)


def has_moved(first: np.ndarray, second: np.ndarray) -> bool:
    """From two plans of the scenery. Without scenery nothing shows a motion.

    Either a shift makes the plans fit better, or hardly any scenery is still in its place.
    """
    sparser = min(first.sum(), second.sum())  # traffic may hide part of the scenery
    if sparser < FEWEST_CELLS:
        return False
    shared = shared_by_shift(first, second)
    return bool(shared[0, 0] < shared.max() or shared[0, 0] < _LEAST_KEPT_SHARE * sparser)


def _mount(clouds: Iterable[FrameFile]) -> Levelling:
    """One levelling for the whole recording, from the first frame that shows its ground."""
    for points in (cloud.read() for cloud in clouds):
        with suppress(ImplausiblePoints):
            if len(points) >= FEWEST_POINTS:
                return find_levelling(points, sensor_at_origin=False)
    return Levelling()


def _estimate(recording: Recording, scenery: Callable[[FrameId], Scenery]) -> tuple[np.ndarray, tuple[FrameId, ...]]:
    """(N, 4, 4) poses, and the odd frames, such as empty ones, that were bridged at a steady speed."""
    odometry = Odometry()
    fixes = odometry.fixes
    times_s = recording.times_s.tolist()
    scans = progress.track(map_in_threads(scenery, recording.frames), "Estimating poses", len(times_s))
    for scan, frame, time_s in zip(scans, recording.frames, times_s, strict=True):
        odometry.locate(scan, time_s)
        # One fix alone confirms nothing: it is only where the estimate starts.
        is_starting = len(fixes) < 2
        known_s = times_s[0] if is_starting else fixes[-1].time_s
        if time_s - known_s > _LONGEST_GUESS_S:
            raise _lost(recording, frame)
    if len(fixes) < 2:
        raise _lost(recording, recording.frames[-1])
    fixed_s = [fix.time_s for fix in fixes]
    next_fixes = np.searchsorted(fixed_s, times_s).clip(1, len(fixes) - 1)
    poses = np.array([continued(fixes[n - 1], fixes[n], time_s) for n, time_s in zip(next_fixes, times_s, strict=True)])
    return np.linalg.inv(poses[0]) @ poses, tuple(compress(recording.frames, ~np.isin(times_s, fixed_s)))


def _lost(recording: Recording, frame: FrameId) -> InputError:
    return InputError(
        f"The sensor of sequence {recording.sequence} moves, but its scans don't show where it is at frame {frame}. "
        "They may be too far apart, or have too little scenery, as in a tunnel. Give poses=: the contest's, or TUM "
        "or KITTI files. For detections alone, use the detect verb."
    )
