"""The `submit` verb."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt

from lidar_sim2real.detection.config import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome


def submit(
    *,
    challenge: Literal["lumpi", "apollo", "kitti_flow"] = "lumpi",
    kit: str | Path | None = None,
    signer: str | None = None,
    declaration: str | Path | None = None,
    real: str | Path | None = None,
    experiment: DetectionExperiment | str | Path | None = None,
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    reference: str | Path | None = None,
    frames: str | Path | None = None,
    poses: str | Path | None = None,
    mapping: str | Path | None = None,
    calib: str | Path | None = None,
    grid_only: bool = False,
    thorough: bool = False,
    columns: int | None = None,
    seed: NonNegativeInt = 0,
    out: str | Path = "outputs/submit",
) -> Outcome:
    """Build a benchmark's submission, check it and score it. With no options, a demo on simulated data.

    With a kit and no checkpoint, it simulates and trains from scratch. A rerun reuses the finished stages.

    Args:
        challenge: the benchmark. lumpi covers both UrbanTwin tracks, LUMPI and V2X-Real.
        kit: lumpi: the organisers' starting kit, a folder or zip.
        signer: lumpi: your name, to sign the declaration with.
        declaration: lumpi: your own signed .txt or .pdf, in place of signer.
        real: lumpi: unlabelled real frames. A twin is fitted to them, for training and the submitted frames alike.
        experiment: lumpi: how to train, by default the lumpi preset. Once named, its settings are options too.
        checkpoint: a shipped name or a path, to skip training. Several detectors in a list are fused.
        reference: what to score against. For lumpi, by default the kit's own reference.
        frames: apollo and kitti_flow: the scans.
        poses: apollo: the sensor's poses, if they don't lie with the frames.
        mapping: kitti_flow: Flow 2015's train_mapping.txt, if it doesn't lie with the frames or the reference.
        calib: kitti_flow: the calibration, if it doesn't lie with the frames.
        grid_only: kitti_flow: use only the paper's 64 × 384 grid of each scan.
        thorough: lumpi and apollo: fuse flipped and turned views of each frame, for slower and better detection.
        columns: the number of values for each point in the .bin files of real or frames, where that is ambiguous.
        seed: lumpi: fixes the twin, the training and the submitted frames.
        out: the folder to write to.

    Examples:
        lidar-sim2real submit
        lidar-sim2real submit challenge=lumpi kit=starting_kit signer="Your Name" real=Measurement4/lidar
        lidar-sim2real submit challenge=lumpi kit=starting_kit signer="Your Name" checkpoint=lumpi
        lidar-sim2real submit challenge=apollo frames=test poses=pose
        lidar-sim2real submit challenge=kitti_flow frames=raw_drives reference=data_scene_flow/training
    """
    own: dict[str, dict[str, Any]] = {
        "lumpi": {
            "kit": kit,
            "signer": signer,
            "declaration": declaration,
            "real": real,
            "experiment": experiment,
            "thorough": thorough,
        },
        "apollo": {"frames": frames, "poses": poses, "thorough": thorough},
        "kitti_flow": {"frames": frames, "mapping": mapping, "calib": calib, "grid_only": grid_only},
    }
    if challenge not in own:
        raise InputError(f"challenge must be one of {', '.join(own)}, not '{challenge}'.")
    for other, options in own.items():
        if stray := [name for name, value in options.items() if value and name not in own[challenge]]:
            raise InputError(f"{stray[0]}= is an option of challenge={other}, not of challenge={challenge}.")
    options = own[challenge] | {"checkpoint": checkpoint, "reference": reference, "columns": columns}
    if challenge == "lumpi":
        from lidar_sim2real.verbs.lumpi_submit import submit_lumpi

        return submit_lumpi(**options, seed=seed, out=Path(out))
    if frames is None:
        raise InputError(f"challenge={challenge} needs frames=.")
    if challenge == "apollo":
        from lidar_sim2real.verbs.apollo_entry import submit_apollo

        return submit_apollo(**options, out=out)
    if not isinstance(checkpoint, str | Path | None):
        raise InputError("challenge=kitti_flow takes one checkpoint, not a list.")
    from lidar_sim2real.verbs.flow_entry import submit_kitti_flow

    return submit_kitti_flow(**options, out=out)
