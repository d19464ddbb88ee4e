"""The `score` verb."""

from pathlib import Path
from typing import Literal

from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome


def score(
    *,
    submission: str | Path,
    reference: str | Path,
    challenge: Literal["lumpi", "apollo", "kitti_flow"] = "lumpi",
    out: str | Path = "outputs/score",
) -> Outcome:
    """Check a submission and score it as its benchmark does.

    Args:
        submission: the zip, or the folder that it is made from.
        reference: what to score against. For lumpi, a kit or a reference folder with config.json; else the labels.
        challenge: whose rules apply. lumpi covers both UrbanTwin tracks, LUMPI and V2X-Real.
        out: the folder for scores.json and report.html.

    Examples:
        lidar-sim2real score challenge=lumpi submission=submission.zip reference=kit/reference_data_local
        lidar-sim2real score challenge=apollo submission=outputs/submit reference=labels
        lidar-sim2real score challenge=kitti_flow submission=submission.zip reference=data_scene_flow/training
    """
    if challenge == "apollo":
        from lidar_sim2real.verbs.apollo_entry import score_apollo

        return score_apollo(submission=submission, reference=reference, out=out)
    if challenge == "kitti_flow":
        from lidar_sim2real.verbs.flow_entry import score_kitti_flow

        return score_kitti_flow(submission=submission, reference=reference, out=out)
    if challenge != "lumpi":
        raise InputError(f"challenge must be lumpi, apollo or kitti_flow, not '{challenge}'.")
    from lidar_sim2real.verbs.lumpi_score import score_lumpi

    return score_lumpi(Path(submission), Path(reference), Path(out))
