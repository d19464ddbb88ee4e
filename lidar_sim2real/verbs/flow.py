"""The `flow` verb."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.challenges.kitti_flow import Scorer, read_truth
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator, PairFiles
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.clouds import frame_name
from lidar_sim2real.formats.flow import encode_colour_png, encode_flo, encode_kitti_png
from lidar_sim2real.formats.flow_folders import find_drives
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.storage import atomic_folder, check_replaceable, write_atomic

ENDINGS = (".png", ".flo", "_colour.png")


def flow(
    *,
    first: str | Path | None = None,
    second: str | Path | None = None,
    frames: str | Path | None = None,
    calib: str | Path | None = None,
    checkpoint: str | Path = "flow",
    full_image: bool = False,
    image_size: tuple[int, int] | None = None,
    grid_only: bool = False,
    deskew: bool = True,
    reference: str | Path | None = None,
    columns: int | None = None,
    out: str | Path = "outputs/flow",
) -> Outcome:
    """Estimate the camera's optical flow from two LiDAR scans, or along a drive.

    Args:
        first: the earlier scan: a point cloud, or a 64 × 384 × 2 grid of range and reflectivity as .npy.
        second: the next scan.
        frames: instead of two scans, a folder of one or more drives.
        calib: a KITTI calibration in the raw, object or tracking layout. By default, the one beside the scans.
        checkpoint: flow, geometry (no network), or the path of a checkpoint.
        full_image: give the whole image instead of its bottom 256 × 1224 pixels.
        image_size: width and height, for a camera other than KITTI's.
        grid_only: reduce full scans to the benchmark's grids first.
        deskew: correct for motion during the sweep. Turn it off for compensated scans, such as KITTI Odometry's.
        reference: the true flow of one pair, as KITTI PNG or .flo, to score against.
        columns: float32 values a point in .bin files, where their length or folder doesn't tell.
        out: the folder to write to.

    Examples:
        lidar-sim2real flow first=0000000010.bin second=0000000011.bin calib=kitti/2011_09_26
        lidar-sim2real flow frames=kitti/2011_09_26/2011_09_26_drive_0005_sync full_image=true
    """
    out = Path(out)
    if first and second and not frames:
        pairs, written = {"flow": (Path(first), Path(second))}, [out / f"flow{ending}" for ending in ENDINGS]
    elif frames and not (first or second or reference):
        pairs, written = _drive_pairs(frames), [out / "flow"]
    else:
        raise InputError("Give either first= and second= (with reference=, if you have one), or frames= for a drive.")
    check_replaceable(*written)
    truth = read_truth(reference) if reference else None
    files = PairFiles(list(pairs.values()), calib, image_size, columns, grid_only, deskew)
    flows = FlowEstimator.load(checkpoint).along(files, full_image)
    scorer = Scorer()
    if frames:
        with atomic_folder(written[0]) as folder:
            for name, estimate in progress.track(zip(pairs, flows, strict=True), "Estimating flow", len(pairs)):
                (folder / name).parent.mkdir(exist_ok=True)
                for ending, content in zip(ENDINGS, _encoded(estimate), strict=True):
                    (folder / f"{name}{ending}").write_bytes(content)
    else:
        (estimate,) = flows
        if truth:
            scorer.add("The estimate", estimate, truth)
        for path, content in zip(written, _encoded(estimate), strict=True):
            write_atomic(path, content)
    return Outcome(written, scorer.errors.scores() if truth else {}, scorer.notes)


def _drive_pairs(frames: str | Path) -> dict[str, tuple[Path, Path]]:
    """By the name of their results, which is the first scan's, under the drive's if there are several."""
    drives = [drive for drive in find_drives(list_files(frames)) if drive.pairs]
    if not drives:
        raise InputError(f"{frames} holds no two consecutive scans. Their numbers must differ by one.")
    pairs: dict[str, tuple[Path, Path]] = {}
    for drive in drives:
        for pair in drive.pairs:
            name = (f"{drive.name}/" if len(drives) > 1 else "") + frame_name(pair[0])
            if pairs.setdefault(name, pair) != pair:
                raise InputError(f"{pairs[name][0]} and {pair[0]} have the same name. Give a folder with just one.")
    return pairs


def _encoded(estimate: np.ndarray) -> Iterator[bytes]:
    return (encode(estimate) for encode in (encode_kitti_png, encode_flo, encode_colour_png))
