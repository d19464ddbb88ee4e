"""The tracker's settings, and their defaults."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from lidar_sim2real.settings import Settings

Confidence = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=1e-3, le=1e9)]
ScoreMode = Literal["auto", "calibrated"]


class Tracking(Settings):
    # MOTA breaks even at 0.5, but real labels leave out hardly visible objects, which then count as false.
    min_confidence: Confidence = 0.7
    max_lost_s: PositiveFloat = 3.0  # how long a track waits, unreported, for its next detection
    scores: ScoreMode = "auto"  # `auto` adapts to how the detector scores
    rate_hz: Rate = 10.0  # frames, or frame numbers, per second, where no times are given


DEFAULTS = Tracking()
