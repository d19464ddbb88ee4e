"""The `detect` verb."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.apollo import as_results
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.clouds import find_clouds, frame_name, read_cloud
from lidar_sim2real.formats.predictions import predictions_bytes, read_predictions
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.shards import Parts
from lidar_sim2real.verbs import apollo_files

_PREDICTIONS = "predictions.json"
_FRAMES_PER_PART = 16


def detect(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    frames: str | Path,
    challenge: Literal["lumpi", "apollo"] = "lumpi",
    thorough: bool = False,
    columns: PositiveInt | None = None,
    shard: NonNegativeInt = 0,
    shards: PositiveInt = 1,
    out: str | Path = "outputs/detect",
) -> Outcome:
    """Find road users in point clouds.

    Args:
        checkpoint: lumpi (roadside rigs), street (a sensor on a vehicle) or a path. Several in a list are fused.
        frames: a point cloud, or a folder or zip of them.
        challenge: whose layout to write: predictions.json for lumpi, detection_result/ for apollo.
        thorough: fuse eight flipped and turned views of each frame, for slower and better detection.
        columns: values per point in .bin files, where their layout doesn't say.
        shard: which of `shards` jobs this is, from 0.
        shards: how many jobs share the work and the `out` folder.
        out: the folder to write to.

    Examples:
        lidar-sim2real detect checkpoint=lumpi frames=starting_kit/detection_test_frames
        lidar-sim2real detect checkpoint=street frames=test challenge=apollo
    """
    out = Path(out)
    if challenge == "apollo":
        sequences = apollo.find_frames(frames)
        paths, written = apollo.each_frame(sequences), list(apollo_files.result_paths(out, apollo.DETECTIONS))
    else:
        paths, written = find_clouds(frames), [out / _PREDICTIONS]
        _refuse_namesakes(paths)
    storage.check_replaceable(*written)

    def write(folders: list[Path]) -> None:
        found = (boxes for folder in folders for boxes in read_predictions(folder / _PREDICTIONS).values())
        if challenge == "apollo":
            results = {name: {n: as_results(next(found)) for n in numbers} for name, numbers in sequences.items()}
            apollo_files.write_results(out, apollo.DETECTIONS, results)
        else:
            storage.write_atomic(written[0], predictions_bytes(dict(zip(map(frame_name, paths), found, strict=True))))

    if _detect_parts(checkpoint, thorough, paths, columns, out, shard, shards).gather(write):
        return Outcome(written)
    return Outcome(notes=[f"Shard {shard} is done. The result appears in {out} when the last of {shards} ends."])


def _refuse_namesakes(paths: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for path in paths:
        if (other := seen.setdefault(frame_name(path), path)) != path:
            raise InputError(
                f"{other} and {path} would have the same id. Give one folder at a time, or use challenge=apollo."
            )


def _version(path: Path) -> str:
    """Changes when the file does, or the zip that it lies in."""
    status = next(each for each in (path, *path.parents) if each.is_file()).stat()
    return f"{path.absolute()} {status.st_size} {status.st_mtime_ns}"


def _detect_parts(
    checkpoint: str | Path | Sequence[str | Path],
    thorough: bool,
    paths: list[Path],
    columns: int | None,
    out: Path,
    shard: int,
    shards: int,
) -> Parts:
    from lidar_sim2real.detection.detector import Detector

    detector = Detector.load(checkpoint, thorough)
    inputs = repr([detector.digest(), columns, *map(_version, paths)]).encode()
    size = min(_FRAMES_PER_PART, -(-len(paths) // shards))
    parts = Parts(out, f"{hashlib.sha256(inputs).hexdigest()[:16]}-{size}", -(-len(paths) // size))
    pending = {part: paths[part * size : (part + 1) * size] for part in parts.pending(shard, shards)}
    with progress.task("Detecting", sum(map(len, pending.values()))) as task:
        for part, clouds in pending.items():
            found: dict[str, Boxes] = {}
            for row, boxes in enumerate(detector.each(clouds, lambda path: read_cloud(path, columns))):
                found[str(row)] = boxes
                task.advance()
            parts.store(part, [{_PREDICTIONS: predictions_bytes(found)}])
    return parts
