"""Accuracy and speed of the flow models, on KITTI's pairs and in simulation.

python scripts/benchmarks/flow.py --data FOLDER [--paper CHECKPOINT] [--parts official images simulated speed]

`--paper` takes the result of `lidar-sim2real train experiment=flow_paper`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from lidar_sim2real.challenges.kitti_flow.rules import benchmark_pairs
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.flow.pair import ScanPair
from lidar_sim2real.flow.simulated import SITUATIONS, simulate_pairs
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.flow import FlowTruth, benchmark_window
from lidar_sim2real.formats.flow_folders import TruthFolder, find_drives, find_mapping
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.metrics.flow import FlowErrors
from lidar_sim2real.simulation.config import Site

INPUTS = {"full scans": False, "grids": True}
UNSEEN_SEED = 2015
Models = dict[str, FlowEstimator]
Pairs = list[tuple[Path, Path]]


def pair_files(pairs: Pairs, grid_only: bool = False) -> PairFiles:
    return PairFiles([(FrameFile(first), FrameFile(second)) for first, second in pairs], grid_only=grid_only)


def print_table(title: str, columns: list[str], rows: Iterable[list]) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print("| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell or "") for cell in row) + " |")


def official(models: Models, pairs: dict[int, tuple[Path, Path]], truths: TruthFolder) -> None:
    names = ["fl_all", "epe", "fl_all_noc", "epe_noc"]
    rows = []
    for model, estimator in models.items():
        for label, grid_only in INPUTS.items():
            full = FlowErrors()
            crop = FlowErrors()
            files = pair_files(list(pairs.values()), grid_only=grid_only)
            for index, number in enumerate(pairs):
                scans, camera = files[index]
                full.add(estimator.estimate(scans, camera, full_image=True), truths[number])
                crop.add(estimator.estimate(scans, camera), cropped(truths[number], camera))
            rows.append([model, label, *map(full.scores().get, names), *map(crop.scores().get, names[:2])])
    columns = ["Model", "Input", "Fl-all %", "EPE px", "Fl-all, noc", "EPE, noc", "Fl-all, crop", "EPE, crop"]
    print_table(f"Flow 2015's ground truth, {len(pairs)} pair(s)", columns, rows)


def cropped(truth: FlowTruth, camera: Camera) -> FlowTruth:
    return truth.cropped(*benchmark_window(camera.width, camera.height))


def image_flow(pair: tuple[Path, Path], camera: Camera) -> FlowTruth:
    """OpenCV's DIS flow, where the image has texture and the flow back agrees within 0.7 px."""
    first, second = (
        cv2.imread(str(p.parents[2] / "image_02/data" / f"{p.stem}.png"), cv2.IMREAD_GRAYSCALE) for p in pair
    )
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(0)
    forward = matcher.calc(first, second, None)
    backward = matcher.calc(second, first, None)
    arrivals = (camera.pixels() + forward).astype(np.float32)
    agrees = np.linalg.norm(forward + cv2.remap(backward, arrivals, None, cv2.INTER_LINEAR), axis=2) < 0.7
    forward[~(agrees & camera.contains(arrivals) & (cv2.cornerMinEigenVal(first, 7) > 2e-4))] = np.nan
    return FlowTruth(forward)


def images(models: Models, pairs: Pairs) -> None:
    errors: dict[tuple[str, str], FlowErrors] = defaultdict(FlowErrors)
    for pair in pairs:
        inputs = {label: pair_files([pair], grid_only=grid_only)[0] for label, grid_only in INPUTS.items()}
        camera = inputs["grids"][1]
        truth = cropped(image_flow(pair, camera), camera)
        for model, estimator in models.items():
            for label, (scans, _) in inputs.items():
                errors[model, label].add(estimator.estimate(scans, camera), truth)
    rows = ([*key, pooled.scores()["fl_all"], pooled.scores()["epe"]] for key, pooled in errors.items())
    print_table(f"Flow from the images of {len(pairs)} other pairs", ["Model", "Input", "Fl-all %", "EPE px"], rows)


def simulated(models: Models, scenes: int) -> None:
    errors: dict[tuple[str, str], dict[str, FlowErrors]] = defaultdict(lambda: defaultdict(FlowErrors))
    for number, situation in enumerate(SITUATIONS):
        for index in range(number * scenes, (number + 1) * scenes):
            (pair,) = simulate_pairs(Site.load("street"), situation, UNSEEN_SEED, index)
            inputs = {label: ScanPair(pair.first, pair.second, grid_only) for label, grid_only in INPUTS.items()}
            for model, estimator in models.items():
                for label in ["grids"] if model == "paper" else inputs:
                    flow = estimator.estimate(inputs[label], pair.camera)
                    for pool in (situation, "all"):
                        errors[model, label][pool].add(flow, cropped(pair.truth, pair.camera))
    rows = (
        [*key, *(pools[pool].scores()["fl_all"] for pool in SITUATIONS)]
        + [pools["all"].scores()[name] for name in ("fl_all", "fl_bg", "fl_fg", "epe")]
        for key, pools in errors.items()
    )
    columns = ["Model", "Input", *SITUATIONS, "Fl-all", "Fl-BG", "Fl-FG", "EPE px"]
    print_table(f"Fl-all % over every pixel of the crop, {scenes} simulated pairs a situation", columns, rows)


def speed(models: Models, pairs: Pairs) -> None:
    rates = {}
    for model, estimator in models.items():
        for full_image in (False, True):
            files = pair_files(pairs * (1 if model == "paper" else 7))
            estimator.estimate(*files[0], full_image)
            start = time.perf_counter()
            count = sum(1 for _ in estimator.along(files, full_image))
            rates[model, full_image] = count / (time.perf_counter() - start)
    peer = rates.get(("paper", False))
    rows = ([model, rates[model, False], rates[model, True], peer and rates[model, False] / peer] for model in models)
    print_table("Pairs a second, from files", ["Model", "256 × 1224", "Full image", "Ratio to the paper's"], rows)


def main() -> None:
    parts = ["official", "images", "simulated", "speed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds kitti/flow: raw drives, devkit, training")
    parser.add_argument("--checkpoint", default="flow")
    parser.add_argument("--paper", help="a checkpoint of the paper's network")
    parser.add_argument("--scenes", type=int, default=20, help="simulated pairs in each situation")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    sources = {"geometry": "geometry", "flow": options.checkpoint, "paper": options.paper}
    models = {name: FlowEstimator.load(source) for name, source in sources.items() if source}
    folder = options.data / "kitti/flow"
    drives = find_drives(folder)
    mapped = benchmark_pairs(folder, find_mapping(folder))
    every = [pair for drive in drives for pair in drive.pairs]
    if "official" in options.parts:
        official(models, mapped, TruthFolder(folder))
    if "images" in options.parts:
        images(models, [pair for pair in every if pair not in mapped.values()])
    if "simulated" in options.parts:
        simulated(models, options.scenes)
    if "speed" in options.parts:
        speed(models, every[:3])


if __name__ == "__main__":
    main()
