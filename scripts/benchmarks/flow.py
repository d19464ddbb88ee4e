"""Accuracy and speed of the flow models, on KITTI's pairs and in simulation.

python scripts/benchmarks/flow.py --data FOLDER [--paper CHECKPOINT] [--parts official traffic images simulated speed]

`--paper` takes the result of `lidar-sim2real train experiment=flow_paper`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path

import cv2
import numpy as np

from lidar_sim2real.challenges.kitti_flow.rules import benchmark_pairs
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.files import PairFiles
from lidar_sim2real.flow.matching import LEAST_SHIFT_M
from lidar_sim2real.flow.pair import ScanPair
from lidar_sim2real.flow.simulated import SimulatedPair, simulate_pairs
from lidar_sim2real.flow.situations import ORDINARY, SITUATIONS
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.flow import FlowTruth, benchmark_window
from lidar_sim2real.formats.flow_folders import MAPPING_FILE, TruthFolder, find_drives, find_mapping, read_mapping
from lidar_sim2real.formats.scene_flow import SceneFlow
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.metrics.bootstrap import Estimate, resample
from lidar_sim2real.metrics.flow import FlowErrors
from lidar_sim2real.simulation.config import Site

INPUTS = {"full scans": False, "grids": True}
UNSEEN_SEED = 2015
GRAIN_PX = 5  # about the spacing of the beams in the image
CLOSE_M = 0.05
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
                scans, camera = files.pair(index, estimator.detect), files.camera(index)
                full.add(estimator.estimate(scans, camera, full_image=True), truths[number])
                crop.add(estimator.estimate(scans, camera), cropped(truths[number], camera))
            rows.append([model, label, *map(full.scores().get, names), *map(crop.scores().get, names[:2])])
    columns = ["Model", "Input", "Fl-all %", "EPE px", "Fl-all, noc", "EPE, noc", "Fl-all, crop", "EPE, crop"]
    print_table(f"Flow 2015's ground truth, {len(pairs)} pair(s)", columns, rows)


def traffic(models: Models, folder: Path, mapping: dict[int, tuple[str, int]]) -> None:
    """Intervals resample whole drives, since a drive's pairs show the same vehicles."""
    pairs = benchmark_pairs(folder, None)
    truths = TruthFolder(folder)
    drives = np.array([mapping[number][0] for number in pairs])
    is_tuning = np.isin(drives, np.unique(drives)[1::2])
    parts = {"all": np.ones_like(is_tuning), "tuning": is_tuning, "held out": ~is_tuning}
    files = pair_files(list(pairs.values()))
    by_model: dict[str, list[FlowErrors]] = defaultdict(lambda: [FlowErrors() for _ in pairs])
    for index, number in enumerate(pairs):
        camera, truth = files.camera(index), truths[number]
        matched = {each.detect: files.pair(index, each.detect) for each in models.values()}
        for model, estimator in models.items():
            scans = matched[estimator.detect]
            by_model[model][index].add(estimator.estimate(scans, camera, full_image=True), truth)
            if estimator.network is None:
                by_model[f"{model}: scene flow"][index].add(at_points(scans.scene_flow, camera), truth)
    rows = []
    for model, errors in by_model.items():
        for part, chosen in parts.items():
            kept = list(compress(errors, chosen))
            estimates = (pooled(kept, name, drives[chosen]) for name in ("fl_fg", "fl_bg", "fl_all", "epe"))
            rows.append([model, part, len(kept), *(estimate.text(2) for estimate in estimates)])
    title = "Real traffic. The set's background is made from the raw scans, so only Fl-fg tells methods apart"
    print_table(title, ["Model", "Drives", "Pairs", "Fl-fg %", "Fl-bg %", "Fl-all %", "EPE px"], rows)


def at_points(scene: SceneFlow, camera: Camera) -> np.ndarray:
    """Scene flow projected as the reference's is: at each point as it was measured, without sweep correction."""
    pixels, depth_m = camera.project(scene.points)
    steps = camera.project(scene.points + scene.flow)[0] - pixels
    seen = np.flatnonzero(camera.contains(pixels) & (depth_m > 0))
    seen = seen[np.argsort(-depth_m[seen])]  # the nearest is written last
    columns, rows = np.floor(pixels[seen] + 0.5).astype(int).T
    flow = np.zeros((camera.height, camera.width, 2), np.float32)
    flow[rows, columns] = steps[seen]
    return flow


def pooled(errors: list[FlowErrors], name: str, groups: np.ndarray) -> Estimate:
    scores = np.array([own.scores()[name] or 0 for own in errors])
    pixels = np.array([own.pixels(name) for own in errors])
    return Estimate.of(lambda weights: np.average(scores, weights=weights * pixels), len(errors), resample(groups))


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
        inputs = {label: pair_files([pair], grid_only=grid_only) for label, grid_only in INPUTS.items()}
        camera = inputs["grids"].camera(0)
        truth = cropped(image_flow(pair, camera), camera)
        for model, estimator in models.items():
            for label, files in inputs.items():
                errors[model, label].add(estimator.estimate(files.pair(0, estimator.detect), camera), truth)
    rows = ([*key, each.scores()["fl_all"], each.scores()["epe"]] for key, each in errors.items())
    print_table(f"Flow from the images of {len(pairs)} other pairs", ["Model", "Input", "Fl-all %", "EPE px"], rows)


def simulated(models: Models, scenes: int) -> None:
    errors: dict[str, dict[str, FlowErrors]] = defaultdict(lambda: defaultdict(FlowErrors))
    points: dict[str, list[np.ndarray]] = defaultdict(list)
    for number, situation in enumerate(SITUATIONS):
        pools = (situation, "ordinary" if situation in ORDINARY else "awkward")
        for index in range(number * scenes, (number + 1) * scenes):
            (pair,) = simulate_pairs(Site.load("street"), situation, UNSEEN_SEED, index)
            truth = cropped(pair.truth, pair.camera)
            flows = {f"the truth's {GRAIN_PX} × {GRAIN_PX} median": without_grain(truth.flow)}
            matched = {each.detect: ScanPair(pair.first, pair.second, detect=each.detect) for each in models.values()}
            for model, estimator in models.items():
                scans = matched[estimator.detect]
                flows[model] = estimator.estimate(scans, pair.camera)
                if estimator.network is None:  # a network has no part in the points' motion
                    points[model].append(point_counts(scans.scene_flow, pair))
            for model, flow in flows.items():
                for pool in pools:
                    errors[model][pool].add(flow, truth)
    rows = (
        [model, *(pools[pool].scores()["fl_all"] for pool in (*SITUATIONS, "ordinary", "awkward"))]
        + [pools[pool].scores()["fl_fg"] for pool in ("ordinary", "awkward")]
        for model, pools in errors.items()
    )
    columns = ["Model", *SITUATIONS, "Ordinary", "Awkward", "Fl-fg, ordinary", "Fl-fg, awkward"]
    print_table(f"Fl-all % over every pixel of the crop, {scenes} simulated pairs a situation", columns, rows)
    totals = {model: np.sum(counts, axis=0) for model, counts in points.items()}
    rows = (
        [model, 100 * both / flagged, 100 * both / moving, 100 * close / moving]
        for model, (moving, flagged, both, close) in totals.items()
    )
    columns = ["Model", "Precision of `moving` %", "Recall %", f"Movers' motion within {CLOSE_M} m %"]
    print_table("Their points in the camera's view", columns, rows)


def without_grain(flow: np.ndarray) -> np.ndarray:
    """What is left if all is known but detail that is finer than the beams, such as the gaps in foliage."""
    return cv2.medianBlur(np.nan_to_num(flow), GRAIN_PX)


def point_counts(estimate: SceneFlow, pair: SimulatedPair) -> np.ndarray:
    """How many points in view move, are said to, are both, and move about as estimated."""
    in_view = pair.camera.contains(pair.camera.project(pair.first)[0]) & (pair.first[:, 0] > 0)
    moving = np.linalg.norm(pair.own_motion, axis=1) > LEAST_SHIFT_M
    close = np.linalg.norm(estimate.motion - pair.own_motion, axis=1) < CLOSE_M
    return np.array([moving, estimate.moving, moving & estimate.moving, moving & close])[:, in_view].sum(axis=1)


def speed(models: Models, pairs: Pairs) -> None:
    rows = []
    for model, estimator in models.items():
        row: list = [model]
        for full_image in (False, True):
            files = pair_files(pairs * (1 if model == "paper" else 7))
            list(estimator.along(pair_files(pairs[:1]), full_image))
            start, cpu_start = time.perf_counter(), time.process_time()
            count = sum(1 for _ in estimator.along(files, full_image))
            row += [count / (time.perf_counter() - start), 1000 * (time.process_time() - cpu_start) / count]
        rows.append(row)
    columns = ["Model", "256 × 1224", "Its CPU ms a pair", "Full image", "Its CPU ms a pair"]
    print_table("Pairs a second, from files of full sweeps", columns, rows)


def main() -> None:
    parts = ["official", "traffic", "images", "simulated", "speed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds kitti/flow and kitti/flow_pairs")
    parser.add_argument("--checkpoint", default="flow")
    parser.add_argument("--paper", help="a checkpoint of the paper's network")
    parser.add_argument("--scenes", type=int, default=20, help="simulated pairs in each situation")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    flow = FlowEstimator.load(options.checkpoint)
    models = {
        "flow": flow,
        "flow, detector=none": replace(flow, detect=None),
        "geometry, detector=street": replace(flow, network=None),
        "geometry": FlowEstimator(),
    }
    if options.paper:
        models["paper"] = FlowEstimator.load(options.paper)
    folder = options.data / "kitti/flow"
    drives = find_drives(folder)
    mapped = benchmark_pairs(folder, find_mapping(folder))
    every = [pair for drive in drives for pair in drive.pairs]
    if "official" in options.parts:
        official(models, mapped, TruthFolder(folder))
    if "traffic" in options.parts:
        traffic(models, options.data / "kitti/flow_pairs", read_mapping(folder / "devkit" / MAPPING_FILE))
    if "images" in options.parts:
        images(models, [pair for pair in every if pair not in mapped.values()])
    if "simulated" in options.parts:
        simulated(models, options.scenes)
    if "speed" in options.parts:
        speed(models, every[:3])


if __name__ == "__main__":
    main()
