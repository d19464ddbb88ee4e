"""What an entry leaves unmeasured, and what its entrant should try next."""

from collections.abc import Mapping

from lidar_sim2real.challenges.urbantwin.health import Health
from lidar_sim2real.challenges.urbantwin.score import DETECTION_WEIGHT, REALISM_WEIGHT
from lidar_sim2real.guard.provenance import Provenance

_PARTS = {"score_detection": ("Detection", DETECTION_WEIGHT), "score_realism": ("Realism", REALISM_WEIGHT)}


def unmeasured_parts(scores: Mapping[str, float | None]) -> dict[str, float]:
    """Each with its share of the combined score."""
    return {name: weight for key, (name, weight) in _PARTS.items() if scores.get(key) is None}


def unmeasured_notes(scores: Mapping[str, float | None]) -> list[str]:
    return [
        f"{name} on the test frames is unmeasured here, and is {weight:.0%} of the score."
        for name, weight in unmeasured_parts(scores).items()
    ]


def next_steps(health: Health, provenance: Provenance, is_demo: bool, thorough: bool, is_tuned: bool) -> list[str]:
    """The most useful first."""
    steps = list(dict.fromkeys(check.criterion.advice for check in health.failed))
    if is_demo:
        return [*steps, "Build a real entry: give kit=, signer= and real=."]
    if provenance.shipped_checkpoints:
        steps.append("Train from scratch, without checkpoint= or start_from=, so that the declaration can be signed.")
    if not provenance.generator.get("twin"):
        steps.append("Give real=, permitted frames to fit a twin to. It raises realism.")
    if not is_tuned:
        steps.append("Give validation=, permitted frames with labels. It fits the boxes to them, and measures real AP.")
    if not thorough:
        steps.append("Give thorough=true, which fuses eight views of each test frame.")
    return [*steps, "Train with other seeds, and fuse the checkpoints: checkpoint=[first,second]."]
