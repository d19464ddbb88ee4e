"""Detecting many frames in parts, which several jobs can share and an interrupted one resumes."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from lidar_sim2real import progress
from lidar_sim2real.detection.detector import Detections, Detector
from lidar_sim2real.formats import levelling, predictions
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.shards import Parts

_FRAMES_PER_PART = 16
_REFUSALS = "refusals.json"


def detect_shard(
    detector: Detector,
    frames: Sequence[FrameFile],
    out: Path,
    shard: int,
    shards: int,
    finish: Callable[[list[Detections]], object],
) -> bool:
    """Detect this shard's missing parts. If none is then missing, give every frame's detections to `finish`."""
    size = min(_FRAMES_PER_PART, -(-len(frames) // shards))
    key = reuse_key(detector.reuse_key(), list(frames), size, _part_files)
    parts = Parts(out, key, -(-len(frames) // size))
    pending = {part: frames[part * size : (part + 1) * size] for part in parts.pending(shard, shards)}
    waiting = [frame for part_frames in pending.values() for frame in part_frames]
    found = iter(progress.track(detector.detect_each(waiting, FrameFile.read), "Detecting", len(waiting)))
    for part, part_frames in pending.items():
        # The last part drains the detector, which may yet refuse the frames as a whole.
        count = None if part == max(pending) else len(part_frames)
        parts.store(part, [_part_files(list(islice(found, count)))])
    return parts.gather(lambda folders: finish([frame for folder in folders for frame in _read_part(folder)]))


def _part_files(frames: list[Detections]) -> dict[str, bytes]:
    by_row = {str(row): frame for row, frame in enumerate(frames)}
    return {
        predictions.FILE_NAME: predictions.predictions_bytes({row: frame.boxes for row, frame in by_row.items()}),
        levelling.FILE_NAME: levelling.levelling_bytes({row: frame.levelling for row, frame in by_row.items()}),
        _REFUSALS: json_bytes([frame.refusal for frame in frames]),
    }


def _read_part(folder: Path) -> list[Detections]:
    boxes = predictions.read_predictions(folder / predictions.FILE_NAME).values()
    levellings = levelling.read_levellings(folder / levelling.FILE_NAME).values()
    return list(map(Detections, boxes, levellings, read_json(folder / _REFUSALS)))
