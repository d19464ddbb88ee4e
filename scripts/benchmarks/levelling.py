"""The contest's mAP on real frames that are turned as a tilted sensor would record them."""

import argparse
from pathlib import Path

import numpy as np

from lidar_sim2real import Detector
from lidar_sim2real.formats.labelled_sets import open_layout
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.metrics import contest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/")
    parser.add_argument("--pitches", type=float, nargs="+", default=[0, 5, 10, 15, 25, 45], help="in degrees")
    options = parser.parse_args()
    layouts = [open_layout(options.data / "contest" / name) for name in ("frames", "drive")]
    files = [file for layout in layouts for file in layout.labelled_files()]
    detector = Detector.load("street", convention="kitti")
    print("| Pitch | mAP | Vehicle | Pedestrian | Cyclist |\n|---|---|---|---|---|")
    for pitch_deg in options.pitches:
        truth = Levelling(make_pose(pitch=-np.radians(pitch_deg)))
        found = detector.each([truth.frame_points(file.frame.read()) for file in files], np.asarray)
        matches = [contest.match(truth.to_level(boxes), file.boxes) for boxes, file in zip(found, files, strict=True)]
        print(f"| {pitch_deg:g}° |", *(f"{ap:.3f} |" for ap in contest.detection_scores(matches).values()))


if __name__ == "__main__":
    main()
