"""Recordings: frames in time order, each with its name, its time and the sensor's pose, whatever files say so."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import frame_ids
from lidar_sim2real.formats.frame_ids import UNITS_PER_S, FrameId
from lidar_sim2real.formats.kitti_poses import read_oxts_trajectories
from lidar_sim2real.formats.sequences import BySequence, Frames, Item, named_like
from lidar_sim2real.formats.trajectories import Trajectory, read_trajectories

_SHORTEST_STEP_S = 0.002
_SAME_TIME_S = 0.02  # a pose this close to a frame serves, with none on the frame's other side
_LONGEST_POSE_GAP_S = 1.1

PoseSource = Literal["given", "assumed", "fixed", "estimated"]  # "assumed" fixed, until the scans have been looked at
_POSE_NOTES = {
    "assumed": "Without poses or scans, the sensor was taken to be fixed. On a vehicle, give poses= or frames=.",
    "fixed": "There are no poses, and the scans show no motion, so the sensor was taken to be fixed.",
    "estimated": "There are no poses, and the sensor moves, so they were estimated from the scans with KISS-ICP.",
}


@dataclass(frozen=True, eq=False)
class Recording:
    sequence: str  # where its frames lie. A sequence whose clock starts again holds several recordings
    frames: list[FrameId]
    times_s: np.ndarray  # (N,) rising
    poses: np.ndarray  # (N, 4, 4) float64, sensor to world; identities for a fixed sensor
    note: str | None = None  # where the times come from, if that is not plain
    pose_source: PoseSource = "given"
    guessed: tuple[FrameId, ...] = ()  # frames whose estimated poses only continue the motion of their neighbours

    def __getitem__(self, rows: slice) -> "Recording":
        return replace(self, frames=self.frames[rows], times_s=self.times_s[rows], poses=self.poses[rows])


def open_recordings(frames: Frames, poses: str | Path | None, rate_hz: float) -> dict[str, Recording]:
    """By name. `rate_hz` is how many frame numbers make a second.

    Times are the poses' if those rise. Otherwise they come from the frames' names, which in a bag are its stamps.
    Without `poses` the sensor is assumed to be fixed, which `tracking.sensor_motion.with_poses` checks.
    """
    trajectories = {} if poses is None else named_like(find_trajectories(poses), frames)
    if poses is not None and not trajectories:
        raise InputError(f"{poses} holds no poses: files like result_9048_1_frame/233_pose.txt, or a poses.txt.")
    recordings: dict[str, Recording] = {}
    for sequence, ids in frames.items():
        if poses is not None and sequence not in trajectories:
            raise InputError(f"{poses} has no poses for sequence {sequence}, only for {', '.join(trajectories)}.")
        parts = list(_recordings(sequence, list(ids), trajectories.get(sequence), rate_hz))
        recordings |= {f"{sequence}_{n}" if len(parts) > 1 else sequence: part for n, part in enumerate(parts, 1)}
    return recordings


def find_trajectories(source: str | Path) -> dict[str, Trajectory]:
    """Whatever poses a file, folder or zip holds, by sequence."""
    return read_oxts_trajectories(source) or read_trajectories(source)


def by_recording(items: BySequence[Item], recordings: Mapping[str, Recording]) -> BySequence[Item]:
    """Those of `items` that belong to the recordings' frames, under the names of the recordings and their frames."""
    items = named_like(items, {recording.sequence for recording in recordings.values()})
    return {
        name: {
            frame: items[recording.sequence][frame] for frame in recording.frames if frame in items[recording.sequence]
        }
        for name, recording in recordings.items()
        if recording.sequence in items
    }


def recording_notes(recordings: Mapping[str, Recording]) -> list[str]:
    """Where the times and the poses come from."""
    notes = []
    for name, recording in recordings.items():
        notes += [recording.note, _POSE_NOTES.get(recording.pose_source)]
        if guessed := recording.guessed:
            notes.append(
                f"In sequence {name}, the scans don't show the pose of frame {guessed[0]} ({len(guessed)} in all), "
                "so the sensor was taken to keep its speed there."
            )
    return list(dict.fromkeys(filter(None, notes)))


def _recordings(
    sequence: str, ids: list[FrameId], trajectory: Trajectory | None, rate_hz: float
) -> Iterator[Recording]:
    numbers = frame_ids.frame_numbers(ids)
    unit = frame_ids.time_unit(ids, rate_hz)
    named_s = np.array([float(number / UNITS_PER_S[unit]) if unit else float(number) / rate_hz for number in numbers])
    from_names = f"the frames' names, read as {unit or f'frame numbers, {rate_hz:g} to the second'}"
    note = f"Times come from {from_names}."
    if trajectory is None:
        yield Recording(sequence, ids, named_s, np.tile(np.eye(4), (len(ids), 1, 1)), note, "assumed")
        return

    rows = _numbered_rows(trajectory, numbers)
    if rows is None and unit and (poses := _interpolated(trajectory, named_s)) is not None:
        yield Recording(sequence, ids, named_s, poses)
        return
    if rows is None and (unit or trajectory.numbers is None):
        rows = _rows_in_order(trajectory, numbers, rate_hz)
    if rows is None:
        raise _unmatched(sequence, ids, numbers, trajectory)

    if trajectory.times is not None:
        times_s = _in_seconds(trajectory.times[rows], frame_ids.usual_step(named_s))
        whole = Recording(sequence, ids, times_s, trajectory.poses[rows])
        restarts = np.flatnonzero((times_s[1:] == times_s[0]) & (np.diff(times_s) < 0)) + 1
        parts = [whole[start:end] for start, end in pairwise([0, *restarts, len(ids)])]
        if all((np.diff(part.times_s) > _SHORTEST_STEP_S).all() for part in parts):
            yield from parts
            return
        note = f"The pose times in {trajectory.source} don't rise, so times come from {from_names}."
    yield Recording(sequence, ids, named_s, trajectory.poses[rows], note)


def _in_seconds(times: np.ndarray, named_step_s: float) -> np.ndarray:
    step = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    longest_s = max(frame_ids.LONGEST_STEP_S, 2 * named_step_s)
    return times / UNITS_PER_S[frame_ids.unix_unit(times) or frame_ids.unit_of_step(step, longest_s)]


def _numbered_rows(trajectory: Trajectory, numbers: list[Decimal]) -> list[int] | None:
    rows = {number: row for row, number in enumerate(trajectory.numbers or ())}
    return [rows[number] for number in numbers] if rows.keys() >= set(numbers) else None


def _rows_in_order(trajectory: Trajectory, numbers: list[Decimal], rate_hz: float) -> list[int] | None:
    """A line for each frame, or for each frame number from 0 where frames were left out."""
    if len(trajectory.poses) == len(numbers):
        return list(range(len(numbers)))
    if trajectory.numbers is not None or not all(number == int(number) < len(trajectory.poses) for number in numbers):
        return None
    if trajectory.times is not None:  # a faster log, such as an IMU's, has other lines between the frames'
        step_s = frame_ids.usual_step(_in_seconds(trajectory.times, 0))
        if not np.isclose(step_s * rate_hz, 1, rtol=0.25):
            return None
    return [int(number) for number in numbers]


def _interpolated(trajectory: Trajectory, times_s: np.ndarray) -> np.ndarray | None:
    """(N, 4, 4) poses at these times, or None unless the trajectory's own times cover them all."""
    from scipy.spatial.transform import Rotation, Slerp

    if trajectory.times is None or len(trajectory.times) < 2:
        return None
    known_s, rows = np.unique(_in_seconds(trajectory.times, frame_ids.usual_step(times_s)), return_index=True)
    if len(known_s) < 2:
        return None
    after = np.searchsorted(known_s, times_s).clip(1, len(known_s) - 1)
    since_s = times_s - known_s[after - 1]
    until_s = known_s[after] - times_s
    between = (since_s >= 0) & (until_s >= 0) & (since_s + until_s <= _LONGEST_POSE_GAP_S)
    if not (between | (np.minimum(abs(since_s), abs(until_s)) <= _SAME_TIME_S)).all():
        return None
    times_s = times_s.clip(known_s[0], known_s[-1])
    poses = np.tile(np.eye(4), (len(times_s), 1, 1))
    poses[:, :3, :3] = Slerp(known_s, Rotation.from_matrix(trajectory.poses[rows, :3, :3]))(times_s).as_matrix()
    for axis in range(3):
        poses[:, axis, 3] = np.interp(times_s, known_s, trajectory.poses[rows, axis, 3])
    return poses


def _unmatched(sequence: str, ids: list[FrameId], numbers: list[Decimal], trajectory: Trajectory) -> InputError:
    if trajectory.numbers is None:
        return InputError(
            f"{trajectory.source} has {len(trajectory.poses)} poses for the {len(ids)} frames of sequence {sequence}, "
            "and nothing says which is whose. Give a pose for each frame, or name the frames by times that the poses "
            "cover."
        )
    known = set(trajectory.numbers)
    missing = [frame for frame, number in zip(ids, numbers, strict=True) if number not in known]
    return InputError(
        f"{trajectory.source.parent} has no pose for frame {missing[0]} of sequence {sequence} ({len(missing)} in all)."
    )
