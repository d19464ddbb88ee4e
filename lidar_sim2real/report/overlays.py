"""Finding the boxes that belong to each frame, in whichever format they are stored."""

import re
from collections.abc import Sequence
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, kit, predictions
from lidar_sim2real.formats.archive import find_file, list_files
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.labelled_sets import Layout, open_layout
from lidar_sim2real.formats.sequences import BySequence, named_like, sequence_of
from lidar_sim2real.geometry.boxes import Boxes

ByFrame = dict[FrameFile, Boxes]


def read_results(source: str | Path, frames: Sequence[FrameFile], *, tracks: bool) -> ByFrame:
    """From `predictions.json` or an Apollo result folder, alone or inside a folder or zip."""
    if file := _find_json(source, predictions.FILE_NAME):
        stored = predictions.read_predictions(file, max_boxes=predictions.MAX_RECORDED_BOXES)
        return _require_some(_by_name(stored, frames), source)
    results = apollo.read_results(source)
    found = (results.tracks or results.detections) if tracks else (results.detections or results.tracks)
    return _require_some(_by_sequence(found or {}, frames), source)


def read_labels(source: str | Path, frames: Sequence[FrameFile]) -> ByFrame:
    """From a reference's `detection_gt.json`, or from labels in any layout, with or without their clouds."""
    if file := _find_json(source, kit.LABELS_FILE):
        return _require_some(_by_name(predictions.read_predictions(file, scored=False), frames), source)
    return _require_some(_labels_of(open_layout(source), frames), source)


def own_labels(source: str | Path, frames: Sequence[FrameFile], notes: list[str]) -> ByFrame:
    """The labels that lie with the frames, if any do. Unreadable ones add to `notes`."""
    if not any(re.search("label|lbl", str(path.relative_to(source)).lower()) for path in list_files(source)):
        return {}
    try:
        return _labels_of(open_layout(source), frames)
    except InputError as error:
        notes.append(f"No labels are shown. {error}")
        return {}


def _labels_of(layout: Layout, frames: Sequence[FrameFile]) -> ByFrame:
    return {frame: boxes for frame in frames if (boxes := layout.labels(frame.path.absolute())) is not None}


def _find_json(source: str | Path, name: str) -> Path | None:
    if Path(source).suffix.lower() == ".json":
        return Path(source)
    files = list_files(source)
    entry = find_file(files, "submission.zip")
    return find_file(files, name) or (find_file(list_files(entry), name) if entry else None)


def _by_name(boxes: dict[str, Boxes], frames: Sequence[FrameFile]) -> ByFrame:
    """Leading zeros don't matter, unless they tell two frames apart."""
    unpadded = {name.lstrip("0"): each for name, each in boxes.items()} | boxes
    found = {}
    for frame in frames:
        spellings = (f"{sequence_of(frame.path)}/{frame.name}", frame.name, frame.name.lstrip("0"))
        if names := [name for name in spellings if name in unpadded]:
            found[frame] = unpadded[names[0]]
    return found


def _by_sequence(boxes: BySequence[Boxes], frames: Sequence[FrameFile]) -> ByFrame:
    boxes = named_like(boxes, {sequence_of(frame.path) for frame in frames})
    found = {frame: boxes.get(sequence_of(frame.path), {}).get(FrameId(frame.name)) for frame in frames}
    return {frame: each for frame, each in found.items() if each is not None}


def _require_some(found: ByFrame, source: str | Path) -> ByFrame:
    if not found:
        raise InputError(f"{source} has no entry for any of these frames. Boxes are matched to frames by name.")
    return found
