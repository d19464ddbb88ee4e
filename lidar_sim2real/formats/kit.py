"""An UrbanTwin starting kit and its reference data, as a folder or zip, perhaps inside parent folders."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, model_validator

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import find_file, list_files
from lidar_sim2real.formats.cloud_search import SUFFIXES
from lidar_sim2real.formats.clouds import frame_name
from lidar_sim2real.formats.text import read_json, read_rows
from lidar_sim2real.settings import Settings

TEST_FOLDER = "detection_test_frames"
REFERENCE_FOLDER = "realism_reference"
IDS_FILE = "detection_test_frame_ids.json"
FORBIDDEN_FILE = "forbidden_frames.txt"
LABELS_FILE = "detection_gt.json"
ENDPOINTS = {"CD": (2.0, 30.0), "MMD": (0.0, 0.5), "EMD": (0.0, 5.0), "FPD": (0.0, 50.0), "AP": (0.0, 0.7)}


class Track(Settings):
    """A kit's `config.json`, under the organisers' names."""

    model_config = ConfigDict(extra="ignore")

    track_name: str = "UrbanTwin"
    point_cloud_range: tuple[float, float, float, float, float, float]
    n_realism_frames: int = Field(default=50, ge=1, le=1000)
    detection_test_frame_ids: list[str]
    class_names: list[str]
    normalization: dict[str, tuple[float, float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in ENDPOINTS:
            low, high = self.normalization.get(name, (0, 0))
            if low >= high:
                raise ValueError(f"normalization needs a low and a higher endpoint for {name}")
        if not np.less(self.point_cloud_range[:3], self.point_cloud_range[3:]).all():
            raise ValueError("point_cloud_range must be three minima, then three maxima")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{path} is not a kit's config: {' '.join(map(str, first['loc']))}: {first['msg']}."
            ) from error

    @property
    def is_v2x_real(self) -> bool:
        return "v2x" in self.track_name.lower() or {"vehicle", "pedestrian"} <= {*map(str.lower, self.class_names)}


@dataclass(frozen=True)
class Reference:
    """What a submission is scored against."""

    folder: Path
    track: Track
    frames: list[Path]  # in string order of their names, as the organisers read them
    labels: Path | None
    test_frames: dict[str, Path]  # if it was opened as part of a kit

    @classmethod
    def open(cls, source: str | Path) -> Self:
        files = list_files(source)
        config = _find_config(files)
        if config is None:
            raise InputError(f"{source} has no config.json. Give a kit, or a reference folder like the one in it.")
        frames = _clouds_in(files, REFERENCE_FOLDER, config.parent)
        labels = config.with_name(LABELS_FILE)
        frames.sort(key=lambda path: path.name)
        return cls(config.parent, Track.read(config), frames, labels if labels in files else None, _test_frames(files))


@dataclass(frozen=True)
class Kit:
    """Whatever the kit holds. The guard needs only its lists; `submit` needs its frames and config too."""

    source: Path
    test_ids: list[str]
    forbidden_ids: list[str]  # with the test ids
    test_frames: dict[str, Path]
    reference_frames: list[Path]
    track: Track | None  # if it has a config

    @property
    def range_m(self) -> tuple[float, float, float, float, float, float] | None:
        return self.track.point_cloud_range if self.track else None

    @classmethod
    def open(cls, source: "str | Path | Self") -> Self:
        if not isinstance(source, str | Path):
            return source
        files = list_files(source)
        forbidden_file = find_file(files, FORBIDDEN_FILE)
        if forbidden_file is None:
            raise InputError(f"{source} is not a starting kit: it has no {FORBIDDEN_FILE}.")
        files = [path for path in files if path.is_relative_to(forbidden_file.parent)]
        frames = _test_frames(files)
        ids_file = find_file(files, IDS_FILE)
        test_ids = _read_test_ids(ids_file) if ids_file else list(frames)
        forbidden = list(dict.fromkeys([*_read_forbidden(forbidden_file), *test_ids]))
        config = _find_config(files)
        track = Track.read(config) if config else None
        return cls(Path(source), test_ids, forbidden, frames, _clouds_in(files, REFERENCE_FOLDER), track)


def _clouds_in(files: Iterable[Path], folder: str, parent: Path | None = None) -> list[Path]:
    found = (path for path in files if path.parent.name == folder and path.suffix.lower() in SUFFIXES)
    return [path for path in found if parent in (None, path.parent.parent)]


def _test_frames(files: Iterable[Path]) -> dict[str, Path]:
    return {frame_name(path): path for path in _clouds_in(files, TEST_FOLDER)}


def _find_config(files: list[Path]) -> Path | None:
    """A kit may hold both a dummy reference and the user's own local one, which then wins."""
    local = [path for path in files if path.parent.name == "reference_data_local"]
    beside_frames = {path.parent.parent for path in files if path.parent.name == REFERENCE_FOLDER}
    complete = [path for path in files if path.parent in beside_frames]
    return find_file(local, "config.json") or find_file(complete, "config.json") or find_file(files, "config.json")


def _read_test_ids(path: Path) -> list[str]:
    ids = read_json(path)
    if not isinstance(ids, list) or not all(isinstance(item, str) for item in ids):
        raise InputError(f'{path} must be a list of ids in quotes, such as ["006498"].')
    return ids


def _read_forbidden(path: Path) -> list[str]:
    """A line that is no id is an error: skipping it could let a forbidden frame through."""
    ids = []
    for row in read_rows(path):
        for field in filter(None, re.split(r"[\s,;\"']+", " ".join(row.fields))):
            if not re.fullmatch(r"(.*/)?([0-9]+_)?[0-9]+(\.[A-Za-z.]+)?", field):
                raise row.error(f"'{field[:40]}' is not a frame id. A comment starts with #.")
            ids.append(field.rpartition("/")[2].partition(".")[0])
    if not ids:
        raise InputError(f"{path} lists no frames. Use the file from the organisers' kit.")
    return ids
