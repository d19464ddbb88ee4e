"""KITTI's folders: drives of scans, their cameras, and Flow 2015's mapping and ground truth."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import find_file, list_files, read_bytes
from lidar_sim2real.formats.cloud_search import clouds_among
from lidar_sim2real.formats.clouds import frame_name
from lidar_sim2real.formats.flow import FlowTruth, decode_png, read_flow
from lidar_sim2real.formats.frame_ids import FrameId, in_time_order
from lidar_sim2real.formats.kitti import RAW_CALIBRATION_FILES, USUAL_IMAGE_SIZE, read_calibration
from lidar_sim2real.formats.text import read_rows
from lidar_sim2real.geometry.projection import Camera

MAPPING_FILE = "train_mapping.txt"
PAIR_COUNT = 200
# Object and tracking calibrations state no image size, but each recording day has a focal length of its own.
_IMAGE_SIZES = {721.54: (1242, 375), 707.05: (1224, 370), 718.34: (1238, 374), 707.09: (1226, 370), 718.86: (1241, 376)}
_RAW_DRIVE = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}")


def read_camera(calibration: str | Path, image_size: tuple[int, int] | None = None) -> Camera:
    """The left colour camera, from any of KITTI's three calibration layouts."""
    found = read_calibration(calibration)
    matrix = found.velo_to_image
    if not 0.99 < np.linalg.norm(matrix[2, :3]) < 1.01 or matrix[2, 0] < 0.9 or np.linalg.cond(matrix[:, :3]) > 1e6:
        raise InputError(f"{calibration} does not describe a camera that faces along the LiDAR's x axis.")
    known = _IMAGE_SIZES.get(round(float(found.camera_to_image[0, 0]), 2), USUAL_IMAGE_SIZE)
    width, height = image_size or found.image_size or known
    if not (32 <= width <= 4096 and 32 <= height <= 4096):
        raise InputError(f"An image of {width} × {height} pixels is outside the limits of 32 to 4096 a side.")
    return Camera(matrix, width, height)


def find_calibration(scan: Path) -> Path:
    """Where the raw, tracking or object layout keeps a scan's calibration."""
    for folder in scan.absolute().parents[:4]:
        names = (f"calib/{scan.parent.name}.txt", f"calib/{frame_name(scan)}.txt", RAW_CALIBRATION_FILES[0])
        if found := next((folder / name for name in (*names, "calib.txt") if (folder / name).is_file()), None):
            return found
    raise InputError(f"No KITTI calibration lies beside {scan}. Name one with calib=.")


@dataclass(frozen=True, eq=False)
class Drive:
    """One folder of scans at the sensor's own rate."""

    scans: list[Path]

    @cached_property
    def raw_name(self) -> str | None:
        """Such as 2011_09_26_drive_0005, if this is a raw drive."""
        names = _RAW_DRIVE.findall(self.scans[0].absolute().parent.as_posix())
        return names[-1] if names else None

    @property
    def name(self) -> str:
        return self.raw_name or self.scans[0].absolute().parent.name

    @cached_property
    def pairs(self) -> list[tuple[Path, Path]]:
        """Neighbouring scans, except across a gap in their numbers."""
        return [(first, second) for first, second in pairwise(self.scans) if _follows(first, second)]


def frame_number(path: Path) -> int | None:
    """The number that ends a name. Time stamps are not frame numbers."""
    digits = re.search(r"(?<![0-9.])0*([0-9]{1,7})$", frame_name(path))
    return int(digits[1]) if digits else None


def find_drives(source: str | Path) -> list[Drive]:
    """Every folder of scans in a folder or zip."""
    return drives_of(clouds_among(list_files(source), Path(source)))


def drives_of(scans: Iterable[Path]) -> list[Drive]:
    folders = defaultdict(list)
    for path in scans:
        folders[path.parent].append(path)
    return [Drive(_in_time_order(paths)) for paths in folders.values()]


def _in_time_order(scans: list[Path]) -> list[Path]:
    ids = {path: FrameId(frame_name(path)) for path in scans}
    places = {frame: place for place, frame in enumerate(in_time_order(set(ids.values())))}
    return sorted(scans, key=lambda path: places[ids[path]])


def find_mapping(*folders: str | Path) -> Path | None:
    """`train_mapping.txt` where the development kit puts it, in or just above any of the folders."""
    roots = [root for folder in folders for root in (Path(folder).absolute(), *Path(folder).absolute().parents[:2])]
    places = (".", "devkit", "mapping", "devkit/mapping", "devkit_scene_flow/devkit/mapping")
    return next((path for root in roots for place in places if (path := root / place / MAPPING_FILE).is_file()), None)


def read_mapping(path: str | Path) -> dict[int, tuple[str, int]]:
    """Flow 2015's pair number -> raw drive and first frame. Blank lines count: they are pairs without scans."""
    mapping = {}
    for row in read_rows(path, widths=[3]):
        if not (drive := _RAW_DRIVE.match(row.fields[1])):
            raise row.error(f"'{row.fields[1][:40]}' is not the name of a raw drive.")
        if row.line > PAIR_COUNT:
            raise row.error(f"Flow 2015 has {PAIR_COUNT} pairs, one a line. Were lines added?")
        mapping[row.line - 1] = (drive[0], row.integer(2))
    if not mapping:
        raise InputError(f"{path} maps no pair to a drive.")
    return mapping


def mapped_pairs(drives: list[Drive], mapping: dict[int, tuple[str, int]]) -> dict[int, tuple[Path, Path]]:
    """The Flow 2015 pairs whose scans are at hand."""
    scans = {(drive.raw_name, frame_number(pair[0])): pair for drive in drives for pair in drive.pairs}
    return {number: scans[start] for number, start in mapping.items() if start in scans}


def pair_number(path: Path) -> int | None:
    """2 for `000002_10.png`."""
    name = re.fullmatch(r"([0-9]{6})_10", frame_name(path))
    return int(name[1]) if name else None


class TruthFolder:
    """Flow 2015's `flow_occ`, with `flow_noc` and `obj_map` where they are there; in a folder or a zip."""

    def __init__(self, source: str | Path) -> None:
        self.source = Path(source)
        inside_one_kind = self.source.name in ("flow_occ", "flow_noc") and self.source.is_dir()
        self._files: dict[tuple[str, int], list[Path]] = defaultdict(list)
        for path in list_files(self.source.absolute().parent if inside_one_kind else source):
            if (number := pair_number(path)) is not None and path.suffix.lower() == ".png":
                self._files[path.parent.name, number].append(path)
        self.numbers = sorted(number for kind, number in self._files if kind == "flow_occ")
        if not self.numbers:
            raise InputError(f"{source} holds no flow ground truth, such as flow_occ/000000_10.png.")

    def __getitem__(self, number: int) -> FlowTruth:
        name = f"{number:06d}_10.png"
        occ, noc, objects = (find_file(self._files[kind, number], name) for kind in ("flow_occ", "flow_noc", "obj_map"))
        assert occ is not None
        truth = FlowTruth(
            read_flow(occ),
            read_flow(noc) if noc else None,
            np.atleast_3d(decode_png(read_bytes(objects), str(objects))).max(axis=2) > 0 if objects else None,
        )
        for path, part in ((noc, truth.flow_noc), (objects, truth.foreground)):
            if part is not None and part.shape[:2] != truth.flow.shape[:2]:
                raise InputError(f"{path} and {occ} differ in size.")
        return truth


def _follows(first: Path, second: Path) -> bool:
    before, after = frame_number(first), frame_number(second)
    return before is None or after is None or after == before + 1
