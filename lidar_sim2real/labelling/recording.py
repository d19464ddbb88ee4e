"""From one recording's clouds to its labels. The clouds are read several times, and never kept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.recordings import Recording
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import overlaps
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.points import without_null_returns
from lidar_sim2real.labelling.drawing import drawn
from lidar_sim2real.labelling.gathering import gather
from lidar_sim2real.labelling.refitting import least_before_refit, refit
from lidar_sim2real.labelling.rows import in_rows
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.offline import Timeline, boxes_by_frame, follow_objects, renumbered
from lidar_sim2real.tracking.recordings import level_poses
from lidar_sim2real.tracking.sensor_motion import with_poses

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detections, Detector

_FAINTEST_SCORE = 0.03  # that can still continue a track
_SURE_SCORE = 0.8
_LEAST_FOLLOWED_SHARE = 0.5  # of the sure detections
_FEWEST_TO_JUDGE = 20
_SAME_OBJECT_IOU = 0.1


@dataclass(frozen=True, eq=False)
class LabelledRecording:
    """Each list has an item for each frame."""

    recording: Recording  # with the poses that were used
    timeline: Timeline
    clouds: list[FrameFile]
    levellings: list[Levelling]
    boxes: list[Boxes]  # in the frames' level axes
    refusals: list[str]  # why the detector passed a frame over, if it did

    @property
    def next_id(self) -> int:
        return max(int(boxes.ids.max(initial=-1)) for boxes in self.boxes) + 1


def label_recording(
    detector: "Detector", recording: Recording, clouds: Mapping[FrameId, FrameFile], min_score: float, first_id: int = 0
) -> LabelledRecording:
    """The objects whose confidence reaches `min_score`, named and drawn in the detector's convention."""
    files = [clouds[frame] for frame in recording.frames]
    found = _detect(detector, files)
    recording = with_poses(recording, clouds, dict(zip(recording.frames, (each.boxes for each in found), strict=True)))
    levellings = _levellings(found, is_fixed=recording.pose_source == "fixed")
    refusals = [frame.refusal for frame in found]
    detections = [levelling.to_level(frame.boxes) for levelling, frame in zip(levellings, found, strict=True)]
    del found  # here and below: each step's boxes take 200 bytes apiece, and an hour has millions

    timeline = Timeline(recording.times_s - recording.times_s[0], level_poses(recording, levellings))
    settings = Tracking(min_confidence=least_before_refit(min_score), scores="calibrated")
    tracks = follow_objects(detections, timeline, settings)
    sure = [boxes.values[boxes.scores >= _SURE_SCORE] for boxes in detections]
    del detections

    points = progress.track(_level_points(files, levellings), "Gathering points", len(files))
    refitted = refit(tracks, gather(tracks, timeline, points), timeline)
    del tracks

    refitted = in_rows([each for each in refitted if each.track.confidence >= min_score])
    boxes = boxes_by_frame([each.track for each in refitted], timeline)
    if min_score <= _SURE_SCORE / 2 and len(files) > 1:
        is_followed = np.array([len(each.track.frames) > 1 for each in refitted], bool)
        _check_followed(sure, (frame.values[is_followed[frame.ids]] for frame in boxes), recording)
    boxes = renumbered(drawn(boxes, refitted, detector.finisher), first_id)
    return LabelledRecording(recording, timeline, files, levellings, boxes, refusals)


def _detect(detector: "Detector", files: Sequence[FrameFile]) -> list["Detections"]:
    found = detector.for_tracking().detect_each(files, FrameFile.read)
    return [
        frame._replace(boxes=frame.boxes[frame.boxes.scores >= _FAINTEST_SCORE])
        for frame in progress.track(found, "Detecting", len(files))
    ]


def _levellings(found: Sequence["Detections"], is_fixed: bool) -> list[Levelling]:
    """A frame that was refused takes the usual one. So do all of a fixed sensor, or its ground would seem to rock."""
    usable = [frame.levelling for frame in found if not frame.refusal]
    usual = sorted(usable, key=lambda levelling: levelling.tilt_deg)[len(usable) // 2]
    # Scenery also stays in place in clouds that are in a map's axes, but there each frame has a viewpoint of its own.
    is_fixed &= all(np.allclose(levelling.pose[:3, 3], usual.pose[:3, 3], atol=1) for levelling in usable)
    return [usual if is_fixed or frame.refusal else frame.levelling for frame in found]


def _level_points(files: Sequence[FrameFile], levellings: Sequence[Levelling]) -> Iterator[np.ndarray]:
    return map_in_threads(lambda row: level_cloud(files[row], levellings[row]), range(len(files)))


def level_cloud(file: FrameFile, levelling: Levelling) -> np.ndarray:
    """(N, 3 or 4) float32."""
    return levelling.points(without_null_returns(file.read()))


def _check_followed(sure: Sequence[np.ndarray], labels: Iterable[np.ndarray], recording: Recording) -> None:
    """Frames that don't follow each other closely would lose whatever moves as flickers. Boxes are (N, 7)."""
    pairs = (overlaps(a, b, _SAME_OBJECT_IOU, bev=True) for a, b in zip(sure, labels, strict=True))
    followed = sum(len(np.unique(each.rows)) for each in pairs)
    total = sum(map(len, sure))
    if total >= _FEWEST_TO_JUDGE and followed < _LEAST_FOLLOWED_SHARE * total:
        raise InputError(
            f"Only {followed} of the {total} sure detections in sequence {recording.sequence} could be followed from "
            "frame to frame. Check the poses, and rate_hz= if the frames are numbered. For frames that are seconds "
            "apart or unrelated, use the detect verb."
        )
