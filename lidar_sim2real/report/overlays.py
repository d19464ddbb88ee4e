"""Finding the boxes that belong to each frame, in whichever format they are stored."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, lumpi
from lidar_sim2real.formats.archive import find_file, list_files
from lidar_sim2real.formats.clouds import frame_name
from lidar_sim2real.formats.labelled_sets import find_labelled
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.formats.simulated_set import MANIFEST
from lidar_sim2real.formats.text import read_rows
from lidar_sim2real.geometry.boxes import Boxes

ByFrame = dict[Path, Boxes]


def read_results(source: str | Path, clouds: Sequence[Path], *, tracks: bool) -> ByFrame:
    """From `predictions.json` or an Apollo result folder, alone or inside a folder or zip."""
    if file := _find(source, ".json", "predictions.json", "submission.zip"):
        file = file / "predictions.json" if file.suffix == ".zip" else file
        return _require_some(_by_name(read_predictions(file), clouds), source)
    results = apollo.read_results(source)
    found = (results.tracks or results.detections) if tracks else (results.detections or results.tracks)
    return _require_some(_by_sequence(found or {}, clouds), source)


def read_labels(source: str | Path, clouds: Sequence[Path]) -> ByFrame:
    files = list_files(source)
    if saved := _simulated_labels(files, clouds):
        found = saved
    elif file := _find(source, ".json", "detection_gt.json"):
        found = _by_name(read_predictions(file, scored=False), clouds)
    elif file := _find(source, ".csv", "Label.csv"):
        found = _by_name({str(number): boxes for number, boxes in lumpi.read_labels(file).items()}, clouds)
    elif texts := {path.stem: path for path in files if path.absolute().parent.name == "lbl"}:
        found = {cloud: lumpi.read_synthetic_labels(texts[cloud.stem]) for cloud in clouds if cloud.stem in texts}
    elif kitti := next((path for path in files if path.absolute().parent.name in ("label_2", "label_02")), None):
        found = labels_within(kitti.absolute().parents[1], clouds)  # they need the calibration beside them
    else:
        found = _by_sequence(apollo.read_labels(source), clouds)
    return _require_some(found, source)


def labels_within(data_set: str | Path, clouds: Sequence[Path]) -> ByFrame:
    """The labels of a folder that holds both frames and labels."""
    if saved := _simulated_labels(list_files(data_set), clouds):
        return saved
    labels = {file.cloud.resolve(): file.boxes for file in find_labelled(data_set)[1]}
    return {cloud: labels[cloud.resolve()] for cloud in clouds if cloud.resolve() in labels}


def _simulated_labels(files: Sequence[Path], clouds: Sequence[Path]) -> ByFrame:
    """Both of `simulate`'s layouts with a `labels` folder start each line with a box and its class."""
    folders = {folder for folder in {path.parent for path in files} if folder.name == "labels"}
    saved = {folder for folder in folders if (folder.parent / MANIFEST).is_file()}
    texts = {path.stem: path for path in files if path.parent in saved}
    rows = {cloud: read_rows(texts[cloud.stem], [8, 12]) for cloud in clouds if cloud.stem in texts}
    return {
        cloud: Boxes.of([row.numbers(0, 7) for row in each], [row.fields[7] for row in each])
        for cloud, each in rows.items()
    }


def _find(source: str | Path, suffix: str, *names: str) -> Path | None:
    if Path(source).suffix.lower() == suffix:
        return Path(source)
    files = list_files(source)
    return next(filter(None, (find_file(files, name) for name in names)), None)


def _by_name(boxes: Mapping[str, Boxes], clouds: Sequence[Path]) -> ByFrame:
    """Leading zeros don't matter, unless they tell two frames apart."""
    unpadded = {name.lstrip("0"): each for name, each in boxes.items()}
    found = {cloud: boxes.get(frame_name(cloud), unpadded.get(frame_name(cloud).lstrip("0"))) for cloud in clouds}
    return {cloud: each for cloud, each in found.items() if each is not None}


def _by_sequence(boxes: apollo.BySequence[Boxes], clouds: Sequence[Path]) -> ByFrame:
    places = {
        cloud: (apollo.sequence_of(cloud), int(name)) for cloud in clouds if (name := frame_name(cloud)).isdecimal()
    }
    boxes = apollo.named_like(boxes, {sequence for sequence, _ in places.values()})
    return {cloud: boxes[name][number] for cloud, (name, number) in places.items() if number in boxes.get(name, {})}


def _require_some(found: ByFrame, source: str | Path) -> ByFrame:
    if not found:
        raise InputError(f"{source} has no entry for any of these frames. Boxes are matched to frames by name.")
    return found
