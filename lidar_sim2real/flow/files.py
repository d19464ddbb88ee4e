"""Pairs of scans on disk, and the files that their flow is saved in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.pair import Detect, InputScan, ScanPair
from lidar_sim2real.formats.cloud_search import find_cloud_files
from lidar_sim2real.formats.clouds import FrameFile, frame_name, frames_in
from lidar_sim2real.formats.flow import encode_colour_png, encode_flo, encode_kitti_png
from lidar_sim2real.formats.flow_folders import drives_of, find_calibration, read_camera
from lidar_sim2real.formats.flow_grid import read_scan_or_grid
from lidar_sim2real.formats.scene_flow import SceneFlow, encode_scene_flow
from lidar_sim2real.geometry.projection import Camera

ENCODERS = {".png": encode_kitti_png, ".flo": encode_flo, "_colour.png": encode_colour_png}
POINTS_ENDING = "_points.pcd"
_SCANS_KEPT = 4


@dataclass(frozen=True)
class PairFiles:
    """Pairs of scans on disk, and how to read them."""

    pairs: Sequence[tuple[FrameFile, FrameFile]]
    calibration: str | Path | None = None  # by default, the one beside each scan
    image_size: tuple[int, int] | None = None
    grid_only: bool = False
    deskew: bool = True
    all_round: bool = False

    def __len__(self) -> int:
        return len(self.pairs)

    def pair(self, index: int, detect: Detect | None = None) -> ScanPair:
        first, second = map(self._read, self.pairs[index])
        return ScanPair(first, second, self.grid_only, self.deskew, self.all_round, detect)

    def camera(self, index: int) -> Camera:
        return read_camera(self.calibration or find_calibration(self.pairs[index][0].path), self.image_size)

    @cached_property
    def _read(self) -> Callable[[FrameFile], InputScan]:
        """Along a drive, one pair's second scan is the next one's first."""
        return lru_cache(_SCANS_KEPT)(lambda file: InputScan.checked(read_scan_or_grid(file), file.path))


def drive_pairs(source: str | Path, columns: int | None, topic: str | None) -> dict[str, tuple[FrameFile, FrameFile]]:
    """By the name of their results, which is the first scan's, under the drive's if there are several."""
    scans = {scan.path: scan for scan in frames_in(find_cloud_files(source), columns, topic)}
    drives = [drive for drive in drives_of(scans) if drive.pairs]
    if not drives:
        raise InputError(f"{source} holds no two consecutive scans. Their numbers must differ by one.")
    pairs: dict[str, tuple[Path, Path]] = {}
    for drive in drives:
        for pair in drive.pairs:
            name = (f"{drive.name}/" if len(drives) > 1 else "") + frame_name(pair[0])
            if pairs.setdefault(name, pair) != pair:
                raise InputError(f"{pairs[name][0]} and {pair[0]} have the same name. Give a folder with just one.")
    return {name: (scans[first], scans[second]) for name, (first, second) in pairs.items()}


def write_flow(stem: Path, flow: np.ndarray, scene_flow: SceneFlow | None) -> None:
    """Write (H, W, 2) flow once for each of the `ENCODERS`, and the points' own. Each ending is added to `stem`."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for ending, encode in ENCODERS.items():
        stem.with_name(stem.name + ending).write_bytes(encode(flow))
    if scene_flow:
        stem.with_name(stem.name + POINTS_ENDING).write_bytes(encode_scene_flow(scene_flow))
