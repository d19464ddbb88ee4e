"""The `flow` verb."""

from pathlib import Path

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.kitti_flow.score import Scorer, read_truth
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.files import ENCODERS, POINTS_ENDING, PairFiles, drive_pairs, write_flow
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.outcome import Outcome


def flow(
    *,
    first: str | Path | None = None,
    second: str | Path | None = None,
    frames: str | Path | None = None,
    calib: str | Path | None = None,
    checkpoint: str | Path = "flow",
    detector: str | Path | None = None,
    full_image: bool = False,
    image_size: tuple[int, int] | None = None,
    grid_only: bool = False,
    deskew: bool = True,
    all_round: bool = False,
    reference: str | Path | None = None,
    columns: int | None = None,
    topic: str | None = None,
    out: str | Path = "outputs/flow",
) -> Outcome:
    """Estimate the camera's optical flow and each point's motion, from two LiDAR scans or along a drive.

    Args:
        first: the earlier scan: a point cloud, or a 64 × 384 × 2 grid of range and reflectivity as .npy.
        second: the next scan.
        frames: instead of two scans, a folder of one or more drives, or a ROS bag.
        calib: a KITTI calibration in the raw, object or tracking layout. By default, the one beside the scans.
        checkpoint: flow, geometry (no network), or the path of a checkpoint.
        detector: the checkpoint that finds vehicles, or none. By default street, but none with geometry.
        full_image: give the whole image instead of its bottom 256 × 1224 pixels.
        image_size: width and height, for a camera other than KITTI's.
        grid_only: reduce full scans to the benchmark's grids first.
        deskew: correct for motion during the sweep. Turn it off for compensated scans, such as KITTI Odometry's.
        all_round: look for moving points all round the sensor, not only ahead. It is slower.
        reference: the true flow of one pair, as KITTI PNG or .flo, to score against.
        columns: float32 values a point in .bin files, where their length or folder doesn't tell.
        topic: which of a bag's point cloud topics to read, if it has several.
        out: the folder to write to.

    Examples:
        lidar-sim2real flow first=0000000010.bin second=0000000011.bin calib=kitti/2011_09_26
        lidar-sim2real flow frames=kitti/2011_09_26/2011_09_26_drive_0005_sync full_image=true
    """
    if first and second and not frames:
        pairs = {"flow": (FrameFile(Path(first), columns), FrameFile(Path(second), columns))}
        results = [f"flow{ending}" for ending in (*ENCODERS, POINTS_ENDING)]
    elif frames and not (first or second or reference):
        pairs = {f"flow/{name}": pair for name, pair in drive_pairs(frames, columns, topic).items()}
        results = ["flow"]
    else:
        raise InputError("Give either first= and second= (with reference=, if you have one), or frames= for a drive.")
    written = [Path(out) / name for name in results]
    storage.check_replaceable(*written)
    truth = read_truth(reference) if reference else None
    files = PairFiles(list(pairs.values()), calib, image_size, grid_only, deskew, all_round)
    estimates = FlowEstimator.load(checkpoint, detector).along(files, full_image, scene_flow=True)
    scorer = Scorer()
    with storage.results(out, results) as staged:
        for name, estimate in progress.track(zip(pairs, estimates, strict=True), "Estimating flow", len(pairs)):
            write_flow(staged / name, *estimate)
            if truth:
                scorer.add("The estimate", estimate.flow, truth)
    return Outcome(written, scorer.scores(), [f"Flow for {len(pairs):,} pair(s) of scans.", *scorer.notes])
