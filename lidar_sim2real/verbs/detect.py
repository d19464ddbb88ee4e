"""The `detect` verb."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from lidar_sim2real import storage
from lidar_sim2real.outcome import Outcome


def detect(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    frames: str | Path,
    challenge: Literal["lumpi", "apollo"] | None = None,
    convention: str | Path | None = None,
    min_score: Annotated[float, Field(ge=0, le=1)] = 0,
    thorough: bool = False,
    columns: PositiveInt | None = None,
    topic: str | None = None,
    shard: NonNegativeInt = 0,
    shards: PositiveInt = 1,
    out: str | Path = "outputs/detect",
) -> Outcome:
    """Find road users in point clouds.

    Args:
        checkpoint: lumpi (roadside rigs), street (a sensor on a vehicle) or a path. Several in a list are fused.
        frames: a point cloud, a folder or zip of them, or a ROS bag.
        challenge: whose layout to write: predictions.json for lumpi or none, detection_result/ for apollo.
        convention: how boxes are named and drawn: kitti, lumpi, apollo, v2x_real, nuscenes, lyft, av2, physical or a
            file. By default, the challenge's or else the checkpoint's own.
        min_score: leave out boxes that score less. AP and tracking gain from the faint ones.
        thorough: fuse eight flipped and turned views of each frame, for slower and better detection.
        columns: values per point in .bin files, where their layout doesn't say.
        topic: which of a bag's point cloud topics to read, if it has several.
        shard: which of `shards` jobs this is, from 0.
        shards: how many jobs share the work and the `out` folder.
        out: the folder to write to.

    Examples:
        lidar-sim2real detect checkpoint=lumpi frames=starting_kit/detection_test_frames
        lidar-sim2real detect checkpoint=street frames=test challenge=apollo
        lidar-sim2real detect checkpoint=street frames=velodyne convention=kitti
    """
    from lidar_sim2real.challenges.detections import ALL_FILES, PredictionsFile, ResultFolder
    from lidar_sim2real.report.notes import refusal_notes

    out = Path(out)
    layout = (ResultFolder if challenge == "apollo" else PredictionsFile)(frames, columns, topic)
    written = [out / name for name in layout.names]
    storage.check_replaceable(*written)

    from lidar_sim2real.detection.detector import Detections, Detector
    from lidar_sim2real.detection.sharded import detect_shard

    detector = Detector.load(checkpoint, thorough, convention=convention)
    # Both UrbanTwin tracks go by the name lumpi, so there a checkpoint's own convention knows better.
    if challenge == "apollo" or detector.convention.is_physical():
        detector = detector.for_data(challenge, f"challenge={challenge}")
    notes: list[str] = []

    def write(found: list[Detections]) -> None:
        found = [frame._replace(boxes=frame.boxes[frame.boxes.scores >= min_score]) for frame in found]
        with storage.results(out, ALL_FILES) as staged:
            notes.extend([*layout.write(staged, found), *refusal_notes(frame.refusal for frame in found)])

    if detect_shard(detector, layout.frames, out, shard, shards, write):
        return Outcome(written, notes=[*notes, detector.convention_note])
    return Outcome(notes=[f"Shard {shard} is done. The result appears in {out} when the last of {shards} ends."])
