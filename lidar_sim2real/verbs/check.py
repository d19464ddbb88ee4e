"""Check that a machine, usually one with a GPU, gives right results, and measure its speed."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from lidar_sim2real.outcome import Outcome


def check(
    *,
    device: Literal["cuda", "cpu"] | None = None,
    frames: Annotated[int, Field(ge=1, le=256)] = 8,
    steps: Annotated[int, Field(ge=16, le=100_000)] = 200,
    batch_size: Annotated[int, Field(ge=1, le=1024)] = 8,
    seed: Annotated[int, Field(ge=0, lt=2**62)] = 0,
    out: str | Path = "outputs/check",
) -> Outcome:
    """Check a GPU or a CPU in a few minutes: the sparse back ends, threads, a short training, and frames a second.

    Args:
        device: what to check. By default it is cuda where there is a GPU, and otherwise cpu.
        frames: how many simulated sweeps are detected.
        steps: how long the training is.
        batch_size: frames in a training step.
        seed: of the simulated frames and the first weights.
        out: the folder to write to.

    Examples:
        lidar-sim2real check
        lidar-sim2real check device=cpu steps=40
    """
    from lidar_sim2real.report.machine import check_machine

    return check_machine(device, frames, steps, batch_size, seed, Path(out))
