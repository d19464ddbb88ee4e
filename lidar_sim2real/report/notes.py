"""Sentences that several verbs end with."""

from collections.abc import Iterable

from lidar_sim2real.geometry.boxes import Boxes

CONFIDENT_SCORE = 0.5
_CAUSES = {
    "false: background": "false positives on background",
    "false: wrong class": "false positives of the wrong class",
    "false: poor box": "false positives with too little overlap",
    "false: duplicate": "duplicate detections",
    "missed: not detected": "objects with no detection",
    "missed: wrong class": "objects detected only as another class",
    "missed: poor box": "objects whose box overlaps too little",
    "missed: hardly visible": "missed objects with hardly any points",
    "missed: low score": "objects detected only with a low score",
}


def found_note(frames: Iterable[Boxes]) -> str:
    """Such as "82 frames, 311 boxes scoring 0.5 or more.", from the detections of each frame."""
    counts = [int((boxes.scores >= CONFIDENT_SCORE).sum()) for boxes in frames]
    found = f"{counted(len(counts), 'frame')}, {counted(sum(counts), 'box', 'boxes')}"
    return f"{found} scoring {CONFIDENT_SCORE} or more."


def describe_cause(cause: str) -> str:
    """A cause of `metrics.breakdown` in plain words. Any other text is left as it is."""
    return _CAUSES.get(cause, cause)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def refusal_notes(refusals: Iterable[str]) -> list[str]:
    """From each frame's `Detections.refusal`."""
    causes = list(filter(None, refusals))
    return [f"{counted(len(causes), 'frame')} could not be used, and got no boxes. {causes[0]}"] if causes else []
