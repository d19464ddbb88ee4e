"""The `submit` verb."""

from pathlib import Path
from typing import Any

from lidar_sim2real.challenges import find_challenge, own_options
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.settings.arguments import checked, parameters_of


def submit(*, challenge: str = "lumpi", out: str | Path = "outputs/submit", **options: Any) -> Outcome:
    """Build a benchmark's submission, check it and score it. With no options, a demo on simulated data.

    With a kit and no checkpoint, it simulates and trains from scratch. A rerun reuses the finished stages.

    Args:
        challenge: lumpi (both UrbanTwin tracks, LUMPI and V2X-Real), apollo, kitti_flow (a local evaluation), or
            your own class.
        out: the folder to write to.

    Examples:
        lidar-sim2real submit
        lidar-sim2real submit challenge=lumpi kit=starting_kit signer="Your Name" real=Measurement4/lidar
        lidar-sim2real submit kit=starting_kit signer="Your Name" real=Measurement4/lidar validation=Measurement4
        lidar-sim2real submit challenge=lumpi kit=starting_kit signer="Your Name" steps=2000
        lidar-sim2real submit challenge=apollo frames=test poses=pose
        lidar-sim2real submit challenge=kitti_flow frames=raw_drives reference=data_scene_flow/training
    """
    build = find_challenge(challenge).submit
    given = own_options(challenge, options) | {"out": Path(out)}
    return build(**checked(f"challenge={challenge}", parameters_of(build), given))
