"""Any detector's boxes, as `detect` writes them or in the Apollo contest's layout, with the levelling beside them."""

from dataclasses import dataclass
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, levelling, predictions
from lidar_sim2real.formats.archive import exists, find_file, list_files
from lidar_sim2real.formats.sequences import BySequence, each_frame, frame_keys, from_full_names, named_like
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling


@dataclass(frozen=True, eq=False)
class StoredDetections:
    boxes: BySequence[Boxes]  # in the frames' own axes
    levellings: BySequence[Levelling] | None  # for every frame


def read_detections(source: str | Path) -> StoredDetections:
    """From a `predictions.json` or from Apollo results, named themselves or by the folder or zip that holds them."""
    source = Path(source)
    file = source if source.suffix.lower() == ".json" else find_file(list_files(source), predictions.FILE_NAME)
    if file:
        boxes = from_full_names(predictions.read_predictions(file, max_boxes=predictions.MAX_RECORDED_BOXES), file)
        if not boxes:
            raise InputError(f"{file} holds no frames.")
        folder = file.parent
    else:
        results = apollo.read_results(source)
        boxes = results.detections or results.tracks or {}
        result_folders = (path for path in (source, source.parent) if path.stem in (apollo.DETECTIONS, apollo.TRACKS))
        folder = next((path.parent for path in result_folders), source)
    path = folder / levelling.FILE_NAME
    return StoredDetections(boxes, _read_levellings(path, boxes) if exists(path) else None)


def _read_levellings(path: Path, boxes: BySequence[Boxes]) -> BySequence[Levelling] | None:
    found = named_like(from_full_names(levelling.read_levellings(path), path), boxes)
    missing = [f"{name}/{frame}" for name, frame in frame_keys(boxes) if frame not in found.get(name, ())]
    if missing and not all(each.is_identity for each in each_frame(found)):
        raise InputError(f"{path} lacks frame {missing[0]}, so it does not belong to the boxes beside it.")
    return None if missing else found
