"""The `label` verb."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from lidar_sim2real.formats.model_labelled import Format
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.tracking.config import DEFAULTS, Confidence, Rate


def label(
    *,
    frames: str | Path,
    checkpoint: str | Path | Sequence[str | Path] = "street",
    poses: str | Path | None = None,
    topic: str | None = None,
    format: Format = "plain",
    convention: str | Path | None = None,
    min_score: Confidence = 0.2,
    rate_hz: Rate = DEFAULTS.rate_hz,
    thorough: bool = False,
    clouds: bool = True,
    columns: PositiveInt | None = None,
    out: str | Path = "outputs/label",
) -> Outcome:
    """Label a whole recording with tracked boxes, to correct or to train on.

    Args:
        frames: a ROS bag, or a folder or zip of point clouds in time order.
        checkpoint: street (a sensor on a vehicle), lumpi (roadside rigs) or a path. Several in a list are fused.
        poses: the contest's, TUM or KITTI pose files. Without them, the sensor's motion is found from the scans.
        topic: which of a bag's point cloud topics to read, if it has several.
        format: plain, openpcdet, kitti, apollo, sustech (SUSTechPOINTS) or cvat.
        convention: how boxes are named and drawn: a preset or a file. By default, that of the formats kitti and
            apollo, or else the checkpoint's own.
        min_score: the least score that an object must have, on average while it is in view, to be labelled.
        rate_hz: frame numbers per second, used where neither the poses nor the frames' names give times.
        thorough: fuse eight flipped and turned views of each frame, for slower and better detection.
        clouds: write the clouds beside their labels, which the tools, validate and train need.
        columns: values per point in .bin files, where their layout doesn't say.
        out: the folder to write to.

    Examples:
        lidar-sim2real label frames=drive.bag format=cvat
        lidar-sim2real label frames=sweeps poses=poses.txt format=openpcdet convention=nuscenes
    """
    from lidar_sim2real.labelling.labelled_set import LabellingJob

    return LabellingJob(
        frames, checkpoint, poses, topic, format, convention, min_score, rate_hz, thorough, clouds, columns, Path(out)
    ).run()
