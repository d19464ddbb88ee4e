"""Which detections of a whole recording are the same object: tracked forwards and backwards, then joined up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.kinds import category_of
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.tracker import Tracker

_LONGEST_HIDDEN_S = 30.0  # for a vehicle that stands, as behind a bus at a red light
_SAME_PLACE_IOU = 0.3
_END_S = 1.0  # how much of a track tells whether it stands at that end
_STANDING_REACH_M = 1.5


@dataclass(frozen=True, eq=False)
class Sightings:
    """One object's detections, in time order."""

    frames: np.ndarray  # (K,) the row of each one's frame
    boxes: Boxes  # in the world, with calibrated scores


def link_detections(
    frames: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, settings: Tracking
) -> Iterator[Sightings]:
    """In the order in which they appear. `poses` are (N, 4, 4), from the boxes' axes to the world; `times_s` is (N,).

    A faint detection can continue a track but not start one, so only the backward pass finds how an object arrives.
    """
    boxes, frame_rows, backward_ids = _tracked_both_ways(frames, poses, times_s, settings.replace(min_confidence=0))
    chains = _chains(frame_rows, boxes.ids, backward_ids)
    chains = _joined_in_place(chains, boxes, times_s[frame_rows], settings.max_lost_s)
    return (Sightings(frame_rows[rows], boxes[rows]) for rows in chains)


def _tracked_both_ways(
    frames: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, settings: Tracking
) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """All K detections in the world with the forward pass's ids, their (K,) frames, and the backward pass's ids."""
    forwards = Tracker(settings)
    found = [forwards.identify(*frame)[1] for frame in zip(frames, poses, times_s, strict=True)]
    backwards = Tracker(settings.replace(scores="calibrated"))
    backward_ids = [np.full(len(boxes), -1) for boxes in found]
    for frame in reversed(range(len(found))):
        rows, identified = backwards.identify(_turned_round(found[frame]), poses[frame], -times_s[frame])
        backward_ids[frame][rows] = identified.ids
        found[frame] = found[frame].transformed(poses[frame])
    frame_rows = np.repeat(np.arange(len(found)), [len(each) for each in found])
    return Boxes.join(found), frame_rows, np.concatenate(backward_ids)


def _turned_round(boxes: Boxes) -> Boxes:
    """The tracker expects road users to go where they point."""
    return replace(boxes, values=boxes.values + np.pi * np.eye(7)[6])


def _chains(frame_rows: np.ndarray, forward_ids: np.ndarray, backward_ids: np.ndarray) -> list[np.ndarray]:
    """The rows of each object's detections. Links on which both passes agree come first, then the shortest."""
    links, votes = np.unique(np.vstack([_links(forward_ids), _links(backward_ids)]), axis=0, return_counts=True)
    gaps = frame_rows[links[:, 1]] - frame_rows[links[:, 0]]
    following = np.full(len(frame_rows), -1)
    continues = np.zeros(len(frame_rows), bool)
    for earlier, later in links[np.lexsort((gaps, -votes))]:
        if following[earlier] < 0 and not continues[later]:
            following[earlier] = later
            continues[later] = True
    chains = []
    for first in np.flatnonzero(~continues & ((forward_ids >= 0) | (following >= 0))):
        chain = [first]
        while following[chain[-1]] >= 0:
            chain.append(following[chain[-1]])
        chains.append(np.array(chain))
    return chains


def _links(ids: np.ndarray) -> np.ndarray:
    """(K, 2) rows of detections that follow each other in a track."""
    order = np.argsort(ids, kind="stable")
    pairs = np.column_stack([order[:-1], order[1:]])
    return pairs[(ids[pairs[:, 0]] == ids[pairs[:, 1]]) & (ids[pairs[:, 0]] >= 0)]


@dataclass(eq=False)
class _OpenEnd:
    """A chain that ended standing, and may go on."""

    parts: list[np.ndarray]
    box: np.ndarray
    category: str
    seen_s: float
    until_s: float


def _joined_in_place(
    chains: list[np.ndarray], boxes: Boxes, times_s: np.ndarray, max_lost_s: float
) -> list[np.ndarray]:
    """What stood when it was lost, and stands in the same place when it is found, is one object."""
    objects: list[list[np.ndarray]] = []
    ends: list[_OpenEnd] = []
    for rows in chains:
        start_s, end_s = times_s[rows[[0, -1]]]
        category = category_of(boxes.kinds[rows[boxes.scores[rows].argmax()]])
        ends = [end for end in ends if start_s <= end.until_s]
        earlier = [end for end in ends if end.seen_s < start_s and end.category == category]
        first_box = _standing_box(boxes, rows[times_s[rows] <= start_s + _END_S])
        parts: list[np.ndarray] = []
        if earlier and first_box is not None:
            ious = iou_matrix(first_box[None], np.array([end.box for end in earlier]), bev=True)[0]
            if ious.max() >= _SAME_PLACE_IOU:
                ends.remove(end := earlier[ious.argmax()])
                parts = end.parts
        if not parts:
            objects.append(parts)
        parts.append(rows)
        if (last_box := _standing_box(boxes, rows[times_s[rows] >= end_s - _END_S])) is not None:
            wait_s = max(_LONGEST_HIDDEN_S if category == "vehicle" else 0, max_lost_s)
            ends.append(_OpenEnd(parts, last_box, category, end_s, end_s + wait_s))
    return [np.concatenate(parts) for parts in objects]


def _standing_box(boxes: Boxes, rows: np.ndarray) -> np.ndarray | None:
    """The surest of these boxes, unless they move."""
    values = boxes.values[rows]
    stands = np.hypot(*(values[-1, :2] - values[0, :2])) <= _STANDING_REACH_M
    return values[boxes.scores[rows].argmax()] if stands else None
