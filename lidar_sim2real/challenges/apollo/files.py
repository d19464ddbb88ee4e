"""The files that results in the contest's layout are written as: by an entry, by `detect` and by `track`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from lidar_sim2real.formats import apollo, levelling
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.recordings import Recording
from lidar_sim2real.formats.sequences import BySequence, by_full_name
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.report.tables import Cell, write_csv
from lidar_sim2real.tracking.recordings import level_poses

STATES = "tracks.csv"
ANIMATION = "trails.gif"
SCORES = "scores.json"
DETECTION_FILES = (apollo.DETECTIONS, f"{apollo.DETECTIONS}.zip")
TRACK_FILES = (apollo.TRACKS, f"{apollo.TRACKS}.zip", STATES, ANIMATION)
ANIMATED_FRAMES = 60
STATE_COLUMNS = (
    *("sequence", "frame", "time_s", "id", "class", "type", "score", "x", "y", "z", "length", "width", "height"),
    *("heading", "vx", "vy", "world_x", "world_y", "world_z", "world_vx", "world_vy"),
)


def write_results(out: Path, folder: str, results: BySequence[Boxes]) -> None:
    """The result `folder`, and the zip of it to upload. `out` is a staging folder, as for all that follows."""
    files = apollo.result_files(results, with_ids=folder == apollo.TRACKS)
    for sequence in results:
        (out / folder / sequence).mkdir(parents=True)
    for name, content in files.items():
        (out / folder / name).write_bytes(content)
    (out / f"{folder}.zip").write_bytes(zip_bytes({f"{folder}/{name}": content for name, content in files.items()}))


def unscored_notes(results: BySequence[Boxes], kept_in: str | None = None) -> list[str]:
    """What `write_results` has to leave out."""
    counts = apollo.unscored_classes(results)
    listed = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())
    note = f"The contest's files hold only vehicles, pedestrians and cyclists, so they lack the boxes of {listed}."
    return [f"{note} {kept_in} has them." if kept_in else note] if counts else []


def write_levellings(out: Path, levellings: BySequence[Levelling]) -> None:
    (out / levelling.FILE_NAME).write_bytes(levelling.levelling_bytes(by_full_name(levellings)))


def write_states(out: Path, tracks: BySequence[Boxes], recordings: Mapping[str, Recording]) -> None:
    """Every track's class, position and velocity, which the contest's format has no room for."""
    rows = (
        row
        for name, recording in recordings.items()
        for number, frame in enumerate(recording.frames)
        for row in state_rows(tracks[name][frame], name, recording, number)
    )
    with (out / STATES).open("wb") as file:
        write_csv(file, STATE_COLUMNS, rows)


def state_rows(boxes: Boxes, sequence: str, recording: Recording, number: int) -> Iterator[list[Cell]]:
    """Of the tracks in one frame, which is the recording's `number`th."""
    world = boxes.transformed(recording.poses[number])
    parts = (boxes.scores, boxes.values, boxes.velocities[:, :2], world.values[:, :3], world.velocities[:, :2])
    states = np.column_stack(parts).round(4).tolist()
    when: list[Cell] = [sequence, recording.frames[number].name, float(recording.times_s[number])]
    identities = zip(boxes.ids.tolist(), boxes.names.tolist(), apollo.type_numbers(boxes).tolist(), strict=True)
    for who, state in zip(identities, states, strict=True):
        yield [*when, *who, *state]


def write_animation(
    out: Path,
    tracks: BySequence[Boxes],
    recordings: Mapping[str, Recording],
    levellings: BySequence[Levelling] | None,
    clouds: BySequence[FrameFile] | None = None,
) -> None:
    """The start of the recording that has the most to show, in level axes."""
    from lidar_sim2real.report.trails import trails_gif  # OpenCV is slow to import

    name = max(tracks, key=lambda name: sum(map(len, list(tracks[name].values())[:ANIMATED_FRAMES])))
    start = recordings[name][:ANIMATED_FRAMES]
    level = {frame: levellings[name][frame] if levellings else Levelling() for frame in start.frames}
    boxes = [level[frame].to_level(tracks[name][frame]) for frame in start.frames]
    points = (level[frame].points(clouds[name][frame].read()) for frame in start.frames) if clouds else None
    (out / ANIMATION).write_bytes(trails_gif(boxes, level_poses(start, list(level.values())), start.times_s, points))
