"""The `score` verb."""

from pathlib import Path

from lidar_sim2real.challenges import find_challenge
from lidar_sim2real.outcome import Outcome


def score(
    *, submission: str | Path, reference: str | Path, challenge: str = "lumpi", out: str | Path = "outputs/score"
) -> Outcome:
    """Check a submission and score it as its benchmark does.

    Args:
        submission: the zip, or the folder that it is made from.
        reference: what to score against. For lumpi, a kit or a reference folder with config.json; else the labels.
        challenge: whose rules apply: lumpi (both UrbanTwin tracks), apollo, kitti_flow, or your own class.
        out: the folder for scores.json and report.html.

    Examples:
        lidar-sim2real score challenge=lumpi submission=submission.zip reference=kit/reference_data_local
        lidar-sim2real score challenge=apollo submission=outputs/submit reference=labels
        lidar-sim2real score challenge=kitti_flow submission=submission.zip reference=data_scene_flow/training
    """
    return find_challenge(challenge).score(submission=Path(submission), reference=Path(reference), out=Path(out))
