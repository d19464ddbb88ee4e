"""An UrbanTwin entry: 50 synthetic frames, predictions and a declaration, at the root of a zip."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from lidar_sim2real.challenges.urbantwin.declaration import PDF, TEXT, Declaration
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import is_junk, list_files, open_zip, read_bytes, read_member, zip_bytes
from lidar_sim2real.formats.clouds import cloud_bytes
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.formats.predictions import MAX_JSON_BYTES, parse_predictions, predictions_bytes
from lidar_sim2real.formats.raw import contradicting_width
from lidar_sim2real.geometry.boxes import Boxes

FRAME_COUNT = 50
MAX_FRAME_BYTES = 1_500_000
MAX_UNPACKED_BYTES = 256 * 2**20
PREDICTIONS = "predictions.json"
DECLARATIONS = (PDF, TEXT)
_Files = dict[str, Callable[[int], bytes]]  # each reads its file, given a limit in bytes


@dataclass(frozen=True, eq=False)
class Submission:
    frames: list[np.ndarray]  # (N, 3) as the server reads them, in string order of their names
    predictions: dict[str, Boxes]
    notes: list[str]  # what the server would misread or drop without a word


def pack(frames: Sequence[np.ndarray], predictions: Mapping[str, Boxes], declaration: Declaration) -> bytes:
    files = {f"synthetic/{number:04d}.bin": cloud_bytes(points) for number, points in enumerate(frames, 1)}
    return zip_bytes({**files, PREDICTIONS: predictions_bytes(predictions), declaration.name: declaration.content})


def read_submission(source: str | Path | bytes, track: Track) -> Submission:
    """From a zip, its bytes or the folder that it would be made from. Raises InputError where the server rejects."""
    if not isinstance(source, bytes) and Path(source).is_dir():
        paths = list_files(source)
        return _parse({path.relative_to(source).as_posix(): partial(read_bytes, path) for path in paths}, track)
    name = "The submission" if isinstance(source, bytes) else source
    with open_zip(source if isinstance(source, bytes) else read_bytes(source, MAX_UNPACKED_BYTES), name) as archive:
        members = [info for info in archive.infolist() if not info.filename.endswith("/")]
        if (unpacked := sum(info.file_size for info in members)) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} unpacks to {unpacked:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}.")
        names = [PurePosixPath(info.filename) for info in members]
        files: _Files = {
            str(path): partial(read_member, archive, info, str(path))
            for path, info in zip(names, members, strict=True)
            if not is_junk(path)
        }
        submission = _parse(files, track)
    if len(set(names)) < len(names):
        submission.notes.append("The zip holds a name twice, and only the later file counts.")
    if any(path.match("synthetic/.*.bin") and len(path.parts) == 2 for path in names):
        submission.notes.append("Hidden .bin files in synthetic/ were skipped, but the server may count them.")
    return submission


def server_points(content: bytes, name: str | Path, notes: list[str]) -> np.ndarray:
    """(N, 3) points of a `.bin` as the server reads it: three columns if its length allows, or else four."""
    if len(content) % 12 and len(content) % 16:
        raise InputError(f"{name} holds {len(content) / 4:g} floats, which divide into neither 3 nor 4 columns.")
    values = np.frombuffer(content, "<f4")
    width = 4 if len(content) % 12 else 3
    if other := contradicting_width(values, width):
        notes.append(f"{name} seems to have {other} columns, but the server misreads it as {width}. Write N×3.")
    points = values.reshape(-1, width)[:, :3]
    if not np.isfinite(points).all():
        notes.append(f"{name}: {(~np.isfinite(points).all(axis=1)).sum()} NaN or infinite points are dropped.")
    return points


def _parse(files: _Files, track: Track) -> Submission:
    notes: list[str] = []
    _check_layout(files)
    _check_declaration(files)
    frames = [server_points(files[name](MAX_FRAME_BYTES), name, notes) for name in _frame_names(files, track, notes)]
    content = files[PREDICTIONS](MAX_JSON_BYTES)
    if content.startswith(codecs.BOM_UTF8):
        notes.append(f"{PREDICTIONS} starts with a byte order mark, which the server's JSON reader may refuse.")
    predictions = parse_predictions(content, PREDICTIONS, notes=notes)
    expected = set(track.detection_test_frame_ids)
    differences = {"is missing": expected - predictions.keys(), "has the extra": predictions.keys() - expected}
    if faults := [f"{fault} {_some(sorted(ids))}" for fault, ids in differences.items() if ids]:
        raise InputError(f"{PREDICTIONS} must have exactly the kit's test frame ids, but {' and '.join(faults)}.")
    known = {name.lower() for name in track.class_names}
    unknown = [name for boxes in predictions.values() for name in boxes.names.tolist() if name.lower() not in known]
    if unknown:
        names = _some([repr(name) for name in sorted(set(unknown))])
        notes.append(f"{PREDICTIONS}: {len(unknown)} of the boxes are dropped for their unknown class: {names}.")
    return Submission(frames, predictions, notes)


def _check_layout(files: _Files) -> None:
    if name := next((name for name in files if "synthetic\\" in name), None):
        raise InputError(f"The zip has backslashes in names such as {name}, which the server doesn't take as folders.")
    if PREDICTIONS not in files:
        if name := next((name for name in files if name.endswith(f"/{PREDICTIONS}")), None):
            folder = name.removesuffix(PREDICTIONS)
            raise InputError(f"The entry is inside the parent folder {folder}. Its files must be at the zip's root.")
        raise InputError(f"The submission has no {PREDICTIONS} at its root.")


def _check_declaration(files: _Files) -> None:
    faults = {name: Declaration(name, files[name](MAX_JSON_BYTES)).fault() for name in DECLARATIONS if name in files}
    if not faults:
        raise InputError(f"The submission has no declaration: it needs {' or '.join(DECLARATIONS)}.")
    if all(faults.values()):
        raise InputError(" ".join(f"{name} {fault}." for name, fault in faults.items()))


def _frame_names(files: _Files, track: Track, notes: list[str]) -> list[str]:
    inside = sorted(name for name in files if name.rpartition("/")[0] == "synthetic")
    names = [name for name in inside if name.endswith(".bin")]
    if len(names) not in (FRAME_COUNT, track.n_realism_frames):
        others = [name for name in inside if not name.endswith(".bin")]
        hint = f" Only the lower-case ending counts, so not {_some(others)}." if others else ""
        raise InputError(f"synthetic/ must hold exactly {FRAME_COUNT} .bin files, and holds {len(names)}.{hint}")
    if len(names) != FRAME_COUNT:
        notes.append(f"{len(names)} frames suit this reference's config, but the server needs {FRAME_COUNT}.")
    return names


def _some(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
