"""The Apollo contest's figures: the tracker's accuracy and speed, and the whole entry from a checkpoint.

AB3DMOT's accuracy is scored here from its stored tracks. Its speed is not timed here: give it with --peer-rate.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from lidar_sim2real.challenges.apollo import Apollo
from lidar_sim2real.challenges.apollo.score import score_results
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.recordings import open_recordings
from lidar_sim2real.formats.sequences import BySequence, each_frame
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.tracking.config import DEFAULTS, Tracking
from lidar_sim2real.tracking.recordings import track_recordings
from lidar_sim2real.tracking.tracker import Tracker

RESCORINGS = {
    "scores as logits": logit,
    "scores like a calibrated detector's": lambda scores: expit(np.minimum(logit(scores) - 3.3, 3.5)),
    "those times 0.4": lambda scores: 0.4 * expit(np.minimum(logit(scores) - 3.3, 3.5)),
    "logits doubled": lambda scores: expit(2 * logit(scores)),
}


def row(*cells: object) -> None:
    texts = (f"{cell:,.0f}" if cell >= 1000 else f"{cell:.4g}" for cell in cells if isinstance(cell, float))
    print(
        "| " + " | ".join(next(texts) if isinstance(c, float) else ("" if c is None else str(c)) for c in cells) + " |",
        flush=True,
    )


def header(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Processor time: the tracker has one thread, and other jobs then don't count."""
    seconds = []
    for _ in range(repeats):
        started = time.thread_time()
        job()
        seconds.append(time.thread_time() - started)
    return min(seconds)


def tracker_alone(folder: Path, peer_rate_hz: float) -> None:
    detections = apollo.read_results(folder / "pointrcnn").detections
    recordings = open_recordings(detections, folder / "pose", DEFAULTS.rate_hz)
    labels = apollo.read_labels(folder / "label")

    def score(title: str, tracks: BySequence[Boxes], has_velocities: bool = True) -> None:
        parts = [{name: labels[name] for name in list(labels)[part]} for part in np.s_[:, ::2, 1::2]]
        whole, *halves = (score_results(apollo.Results(None, tracks), part) for part in parts)
        velocity = whole.velocity_scores(recordings)["velocity_error_mps"] if has_velocities else None
        row(title, whole.scores["MOTA"], *(h.scores["MOTA"] for h in halves), whole.scores["mismatch_rate"], velocity)

    header("PointRCNN's detections", "MOTA", "odd drives", "even drives", "mismatch rate", "velocity error, m/s")
    score("AB3DMOT", apollo.read_results(folder / "ab3dmot").tracks, has_velocities=False)
    score("ours, online", track_recordings(recordings, detections, DEFAULTS))
    score("ours, offline", track_recordings(recordings, detections, DEFAULTS, offline=True))
    for title, rescore in RESCORINGS.items():
        rescored = {
            name: {n: replace(boxes, scores=rescore(boxes.scores.clip(1e-9, 1 - 1e-9))) for n, boxes in frames.items()}
            for name, frames in detections.items()
        }
        score(f"online, {title}", track_recordings(recordings, rescored, DEFAULTS))

    header("Tracker alone", "frames/s", "µs per object", "times AB3DMOT")
    frames = each_frame(detections)
    seconds = best_seconds(lambda: track_recordings(recordings, detections, DEFAULTS))
    rate_hz = len(frames) / seconds
    row("PointRCNN's detections", rate_hz, 1e6 * seconds / sum(map(len, frames)), rate_hz / peer_rate_hz)
    for count in (50, 500, 5000):
        scene = traffic(count)
        seconds = best_seconds(lambda scene=scene: list(map(Tracker(Tracking(rate_hz=2)).update, scene))) / len(scene)
        row(f"{count} moving cars", 1 / seconds, 1e6 * seconds / count, None)


def traffic(count: int, frames: int = 20) -> list[Boxes]:
    """One car in 150 m², at up to 15 m/s, seen twice a second."""
    random = np.random.default_rng(0)
    starts = random.uniform(0, np.sqrt(150 * count), (count, 2))
    headings = random.uniform(-np.pi, np.pi, count)
    steps = random.uniform(0, 7.5, (count, 1)) * np.column_stack([np.cos(headings), np.sin(headings)])
    rest = np.column_stack([np.tile([0, 4.2, 1.8, 1.5], (count, 1)), headings])
    places = (starts + frame * steps + random.normal(0, 0.1, (count, 2)) for frame in range(frames))
    return [Boxes.of(np.hstack([xy, rest]), ["Car"] * count, np.full(count, 0.9)) for xy in places]


def whole_entry(data: Path, checkpoint: str, scratch: Path, sweeps: int = 60) -> None:
    drive = data / "contest" / "drive"
    options = {"checkpoint": checkpoint, "out": scratch / "out"}
    labelled = {"reference": drive / "label", "convention": "kitti"}  # KITTI's boxes, in Apollo's layout
    scores = Apollo().submit(frames=drive / "pcd", poses=drive / "pose", **labelled, **options).scores
    header(f"`{checkpoint}`", "")
    for name, value in scores.items():
        row(f"contest/drive: {name}", value if value is None else float(value))
    folder = scratch / "result_1_1_frame"
    folder.mkdir()
    poses = [line.split()[2:] for line in (data / "apollo" / "poses.txt").read_text().splitlines()]
    for index in range(sweeps):  # the two real sweeps in turn
        shutil.copyfile(data / "apollo" / f"{index % 2 + 1}.pcd", folder / f"{5 * index}.pcd")
        (folder / f"{5 * index}_pose.txt").write_text(f"{5 * index} {index / 2} {' '.join(poses[index % 2])}\n")
    row("full Apollo sweeps: frames_per_second", Apollo().submit(frames=folder, **options).scores["frames_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/ and apollo/")
    parser.add_argument("--checkpoint", default="street")
    parser.add_argument("--peer-rate", type=float, default=580, help="AB3DMOT's frames/s; the default is on Zen 5")
    options = parser.parse_args()
    tracker_alone(options.data / "contest" / "tracks", options.peer_rate)
    with tempfile.TemporaryDirectory() as scratch:
        whole_entry(options.data, options.checkpoint, Path(scratch))


if __name__ == "__main__":
    main()
