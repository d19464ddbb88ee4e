"""Real scans with flow computed from their images, as the paper trained: KITTI Tracking or raw drives."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.data import TrainingPair
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.flow import FLOW_SUFFIXES, benchmark_window, read_flow
from lidar_sim2real.formats.flow_folders import (
    MAPPING_FILE,
    Drive,
    find_calibration,
    find_drives,
    find_mapping,
    frame_number,
    read_camera,
    read_mapping,
)
from lidar_sim2real.guard.flow import NEIGHBOURS, FlowGuard
from lidar_sim2real.guard.provenance import Provenance

Files = tuple[Path, Path, Path]  # two scans and their flow


class RealPairs:
    """The last pairs are kept for validation, and those just before them are not used at all."""

    def __init__(self, experiment: FlowExperiment) -> None:
        assert experiment.real and experiment.real_flow
        mapping = experiment.mapping or find_mapping(experiment.real, experiment.test_scans or experiment.real)
        if mapping is None:
            raise InputError(f"Flow 2015's {MAPPING_FILE} is needed to keep its pairs out of training: give mapping=.")
        drives = find_drives(experiment.real)
        raw = find_drives(experiment.test_scans) if experiment.test_scans else drives
        guard = FlowGuard(read_mapping(mapping), raw)
        flows = _FlowFiles(experiment.real_flow, len(drives))
        found: list[Files] = []
        self._camera_matrices = []
        for drive in progress.track(drives, "Checking drives"):
            with_flow = {first: flow for first, _ in drive.pairs if (flow := flows.find(drive, first))}
            if with_flow:
                found += [
                    (*pair, with_flow[pair[0]]) for pair in guard.admit(drive, "training") if pair[0] in with_flow
                ]
                self._camera_matrices.append(read_camera(find_calibration(drive.scans[0])).matrix)
        if not found:
            raise InputError(
                f"No pair of scans in {experiment.real} can be trained on: {len(guard.left_out)} are in or near Flow "
                f"2015's pairs, and the rest have no DRIVE/FRAME.flo or .png in {experiment.real_flow}."
            )
        self._flow_files = [flow for _, _, flow in found]
        held = min(experiment.validation_pairs, len(found) // 5)
        self._training = found[: len(found) - held - min(held, NEIGHBOURS)]
        self._validation = found[len(found) - held :]
        self.validation_count = held
        self._grid_share = experiment.grid_share
        self.provenance = Provenance(
            seeds=[experiment.seed], real_frames=guard.records, other_training_data=["flow computed from real images"]
        )
        self.notes = [
            f"{len(self._training)} real pairs for training and {held} for validation; {len(guard.left_out)} left out "
            f"for being within {NEIGHBOURS} scans of a Flow 2015 pair."
        ]

    def inputs(self) -> list[object]:
        return [self.provenance, self._camera_matrices, self._flow_files, len(self._training), RealPairs.draw]

    def draw(self, rng: np.random.Generator) -> list[TrainingPair]:
        return [_read(self._training[rng.integers(len(self._training))], rng.random() < self._grid_share)]

    def validation_pair(self, index: int) -> TrainingPair:
        return _read(self._validation[index], grid_only=False)


class _FlowFiles:
    def __init__(self, folder: Path, drive_count: int) -> None:
        self._folder = folder
        self._only_drive = drive_count == 1
        self._by_frame: dict[int | None, list[Path]] = defaultdict(list)
        for path in list_files(folder):
            if path.suffix.lower() in FLOW_SUFFIXES and frame_number(path) is not None:
                self._by_frame[frame_number(path)].append(path)

    def find(self, drive: Drive, scan: Path) -> Path | None:
        """In a folder named after the drive, or, for a single drive, at the top. A .flo is preferred to its PNG."""
        found = [
            path
            for path in self._by_frame.get(frame_number(scan), ())
            if {drive.name, f"{drive.name}_sync"}
            & set(path.absolute().parts[len(self._folder.absolute().parts) - 1 : -1])
            or (self._only_drive and path.parent == self._folder)
        ]
        if len({path.parent for path in found}) > 1:
            raise InputError(f"Both {found[0]} and {found[-1]} could be the flow of {scan}. Keep just one.")
        return min(found, key=lambda path: path.suffix.lower(), default=None)


def _read(files: Files, grid_only: bool) -> TrainingPair:
    first, second, flow_file = files
    pairs = PairFiles([(FrameFile(first), FrameFile(second))], grid_only=grid_only)
    scans, camera = pairs.pair(0), pairs.camera(0)
    flow = read_flow(flow_file)
    left, top, width, height = benchmark_window(camera.width, camera.height)
    if flow.shape[:2] == (height, width):
        margins = ((top, 0), (left, camera.width - left - width), (0, 0))
        flow = np.pad(flow, margins, constant_values=np.nan)
    if flow.shape[:2] != (camera.height, camera.width):
        raise InputError(
            f"{flow_file} is {flow.shape[1]} × {flow.shape[0]} pixels, neither the image's {camera.width} × "
            f"{camera.height} nor the crop's {width} × {height}."
        )
    return TrainingPair(scans, camera, flow[::STRIDE, ::STRIDE])
