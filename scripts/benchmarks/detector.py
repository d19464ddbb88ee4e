"""The street detector on real frames and unknown sensors, and its speed beside PointPillars and SECOND."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from lidar_sim2real import Detector, detect, read_cloud
from lidar_sim2real.detection.batch import Batch, PreparedFrame
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.network import Network
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.metrics import contest
from lidar_sim2real.simulation.config import Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.sparse.tensor import SparseTensor

SETS = ("drive", "frames")


def real_frames(data: Path, name: str) -> list[LabelledFrame]:
    sequences = find_sequences(data / "contest" / name / "pcd")
    labels = apollo.read_labels(data / "contest" / name / "label")
    return [
        LabelledFrame(frame.read(), labels[sequence][frame_id])
        for sequence, frames in sequences.items()
        for frame_id, frame in frames.items()
    ]


def matched(detector: Detector, frames: list[LabelledFrame]) -> list:
    found = detector.each(frames, lambda frame: frame.points)
    return [contest.match(boxes, frame.boxes) for boxes, frame in zip(found, frames, strict=True)]


def summary(matches: list) -> str:
    return "{:.3f} ({:.2f}, {:.2f}, {:.2f})".format(*(ap or 0 for ap in contest.detection_scores(matches).values()))


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    job()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def accuracy(data: Path, checkpoint: str) -> None:
    sets = [real_frames(data, name) for name in SETS]
    print("| mAP (vehicle, pedestrian, cyclist) | `contest/drive` | `contest/frames` |\n|---|---|---|")
    for thorough in (True, False):
        matches = [matched(Detector.load(checkpoint, thorough), frames) for frames in sets]
        print(f"| {'thorough' if thorough else 'default'} | {' | '.join(map(summary, matches))} |")
    scores = np.concatenate([match.results.scores for part in matches for match in part])
    hits = np.concatenate([match.hits for part in matches for match in part])
    print("\n| Score | Boxes | Right |\n|---|---|---|")
    for low, high in ((0.1, 0.3), (0.3, 0.7), (0.7, 0.9), (0.9, 1)):
        inside = (scores > low) & (scores <= high)
        print(f"| {low} to {high} | {inside.sum()} | {hits[inside].mean():.0%} |")


def sensors(checkpoint: str) -> None:
    print("\n| Simulated sensor | mAP (vehicle, pedestrian, cyclist) |\n|---|---|")
    site = Site.load("street").replace(frames_per_scene=4)
    detector = Detector.load(checkpoint)
    for sensor in ("kitti", "apollo", "ouster", "beams40", "beams32"):
        frames = list(Generator(Simulation(site=site, sensor=sensor, seed=1000)).frames(32))
        print(f"| {sensor} | {summary(matched(detector, frames))} |")


def backbone_features(network: Network, frames: list[PreparedFrame]) -> SparseTensor:
    return network.backbone(network.encoder(Batch(frames).grid))


def speed(data: Path, checkpoint: str, sweeps: int = 64) -> None:
    print("\n| Apollo sweeps | Frames/s | Ours is faster by |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (frames := Path(scratch) / "result_1_1_frame").mkdir()
        for index in range(sweeps):
            shutil.copyfile(data / "apollo" / f"{index % 2 + 1}.pcd", frames / f"{5 * index}.pcd")
        job = partial(detect, checkpoint=checkpoint, frames=frames, challenge="apollo", out=Path(scratch) / "out")
        ours = sweeps / best_seconds(job, 2)
    print(f"| ours, files in to files out, loading included | {ours:.1f} | |")
    points = read_cloud(data / "apollo" / "1.pcd")
    for thorough in (False, True):
        rate = 1 / best_seconds(partial(Detector.load(checkpoint, thorough), points))
        print(f"| ours, one `detector(points)` call{', thorough' * thorough} | {rate:.1f} | |")
    for name in ("pointpillars", "second"):
        network = Network(NetworkSpec.of(Model.load(name), Simulation(site="street"))).eval()
        prepared = [network.preprocessor()(points)]
        for dtype in dict.fromkeys((torch.float32, best_dtype())):
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16), torch.inference_mode():
                rate = 1 / best_seconds(partial(backbone_features, network, prepared))
            print(f"| {name}, network alone, {str(dtype).removeprefix('torch.')} | {rate:.1f} | {ours / rate:.1f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/ and apollo/")
    parser.add_argument("--checkpoint", default="street")
    options = parser.parse_args()
    accuracy(options.data, options.checkpoint)
    sensors(options.checkpoint)
    speed(options.data, options.checkpoint)


if __name__ == "__main__":
    main()
