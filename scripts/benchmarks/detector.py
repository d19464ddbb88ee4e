"""The street detector on real frames and unknown sensors."""

import argparse
from pathlib import Path

import numpy as np

from lidar_sim2real import Detector
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.metrics import contest
from lidar_sim2real.simulation.config import Simulation, Site
from lidar_sim2real.simulation.generator import Generator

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/")
    parser.add_argument("--checkpoint", default="street")
    options = parser.parse_args()
    accuracy(options.data, options.checkpoint)
    sensors(options.checkpoint)


if __name__ == "__main__":
    main()
