"""What the verbs that follow the Apollo contest's layout write."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.apollo import BySequence, StampedPose
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.report.tables import Cell, to_csv
from lidar_sim2real.storage import atomic_folder, write_atomic

STATES, ANIMATION = "tracks.csv", "trails.gif"
ANIMATED_FRAMES = 60
_STATE_COLUMNS = (
    *("sequence", "frame", "time_s", "id", "type", "score", "x", "y", "z", "length", "width", "height", "heading"),
    *("vx", "vy", "world_x", "world_y", "world_z", "world_vx", "world_vy"),
)


def result_paths(out: Path, kind: str) -> list[Path]:
    return [out / kind, out / f"{kind}.zip"]


def write_results(out: Path, kind: str, results: BySequence[Boxes]) -> list[Path]:
    """The folder `kind`, and the zip of it to upload."""
    folder, archive = result_paths(out, kind)
    files = apollo.result_files(results, with_ids=kind == apollo.TRACKS)
    with atomic_folder(folder) as staged:
        for sequence in results:
            (staged / sequence).mkdir()
        for name, content in files.items():
            (staged / name).write_bytes(content)
    write_atomic(archive, zip_bytes({f"{kind}/{name}": content for name, content in files.items()}))
    return [folder, archive]


def write_states(out: Path, tracks: BySequence[Boxes], poses: BySequence[StampedPose]) -> Path:
    """Every track's position and velocity, which the contest's format has no room for."""
    rows: list[list[Cell]] = []
    for sequence, frames in tracks.items():
        for number, boxes in frames.items():
            stamp = poses[sequence][number]
            world = boxes.transformed(stamp.pose)
            parts = boxes.scores, boxes.values, boxes.velocities[:, :2], world.values[:, :3], world.velocities[:, :2]
            states = np.column_stack(parts).round(4).tolist()
            named = zip(boxes.ids.tolist(), apollo.types_of(boxes.names).tolist(), states, strict=True)
            rows += [[sequence, number, stamp.time_s, track_id, kind, *state] for track_id, kind, state in named]
    return write_atomic(out / STATES, to_csv(_STATE_COLUMNS, rows))


def write_animation(
    out: Path,
    tracks: BySequence[Boxes],
    poses: BySequence[StampedPose],
    read_points: Callable[[str, int], np.ndarray] | None = None,
) -> Path:
    """The start of the sequence that has the most to show."""
    from lidar_sim2real.report.trails import encode_gif, trail_pictures  # OpenCV is slow to import

    name = max(tracks, key=lambda name: sum(map(len, list(tracks[name].values())[:ANIMATED_FRAMES])))
    numbers = list(tracks[name])[:ANIMATED_FRAMES]
    stamps = [poses[name][number] for number in numbers]
    clouds = (read_points(name, number) for number in numbers) if read_points else None
    pictures = trail_pictures([tracks[name][number] for number in numbers], stamps, clouds)
    frame_s = (stamps[-1].time_s - stamps[0].time_s) / max(len(stamps) - 1, 1)
    return write_atomic(out / ANIMATION, encode_gif(pictures, frame_s))
