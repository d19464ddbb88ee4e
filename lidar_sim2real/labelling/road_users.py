"""One row for each road user: what it is, when and where it came and went, and how fast."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.labelling.recording import LabelledRecording
from lidar_sim2real.report.tables import Cell

_PARKED_WITHIN_M = 1.0
_DIGITS = 3


@dataclass(frozen=True)
class Summary:
    """Places are in the recording's level world, and times count from its first frame."""

    sequence: str
    id: int
    name: str
    score: float
    first_frame: str
    last_frame: str
    start_s: float
    end_s: float
    start_x: float
    start_y: float
    end_x: float
    end_y: float
    distance_m: float
    mean_speed_mps: float
    top_speed_mps: float
    length: float
    width: float
    height: float
    first_file: str  # those frames' names in the labelled set
    last_file: str

    def row(self) -> list[Cell]:
        return [round(float(cell), _DIGITS) if isinstance(cell, float) else cell for cell in astuple(self)]


COLUMNS = tuple("class" if field.name == "name" else field.name for field in fields(Summary))


@dataclass(frozen=True, eq=False)
class RoadUser:
    summary: Summary
    places: np.ndarray  # (T, 2) in the level world, in time order
    last_box: Boxes  # there

    @property
    def moved(self) -> bool:
        return self.summary.distance_m > _PARKED_WITHIN_M


def road_users(sequence: str, labelled: LabelledRecording, files: Sequence[str]) -> list[RoadUser]:
    """By id. `files` are the frames' names in the labelled set."""
    boxes = Boxes.join(list(map(Boxes.transformed, labelled.boxes, labelled.timeline.poses)))
    frame_rows = np.repeat(np.arange(len(labelled.boxes)), [len(frame) for frame in labelled.boxes])
    return [_road_user(sequence, labelled, files, boxes[rows], frame_rows[rows]) for rows in boxes.rows_by_id()]


def _road_user(
    sequence: str, labelled: LabelledRecording, files: Sequence[str], boxes: Boxes, frame_rows: np.ndarray
) -> RoadUser:
    first, last = frame_rows[[0, -1]]
    times_s = labelled.timeline.times_s[frame_rows]
    speeds = np.hypot(*boxes.velocities[:, :2].T)
    distance_m = float(np.hypot(*np.diff(boxes.values[:, :2], axis=0).T).sum())
    summary = Summary(
        sequence=sequence,
        id=int(boxes.ids[0]),
        name=str(boxes.names[0]),
        score=boxes.scores.max(),
        first_frame=labelled.recording.frames[first].name,
        last_frame=labelled.recording.frames[last].name,
        start_s=times_s[0],
        end_s=times_s[-1],
        start_x=boxes.values[0, 0],
        start_y=boxes.values[0, 1],
        end_x=boxes.values[-1, 0],
        end_y=boxes.values[-1, 1],
        distance_m=distance_m,
        mean_speed_mps=distance_m / (times_s[-1] - times_s[0]) if last > first else 0.0,
        top_speed_mps=speeds.max(),
        length=boxes.values[0, 3],
        width=boxes.values[0, 4],
        height=boxes.values[0, 5],
        first_file=files[first],
        last_file=files[last],
    )
    return RoadUser(summary, boxes.values[:, :2].copy(), boxes[-1])
