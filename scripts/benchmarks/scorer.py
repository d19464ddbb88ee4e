"""Time the UrbanTwin scorer beside a dense one of the organisers' kind, and check both against their scores.

The peer follows the published definitions with full distance matrices, POT and Shapely, and needs about 5 GiB.
Each runs in a process of its own, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lidar_sim2real.challenges.urbantwin.submission import read_submission
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kit import Reference
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.geometry.boxes import Boxes, footprints
from lidar_sim2real.geometry.points import crop


def dense_realism(synthetic: np.ndarray, real: np.ndarray) -> dict[str, float]:
    os.environ["POT_BACKEND_DISABLE_PYTORCH"] = "1"
    import ot
    from scipy.linalg import sqrtm
    from scipy.spatial import KDTree
    from scipy.spatial.distance import cdist

    random = np.random.default_rng(1234)
    x, y = (side[random.choice(len(side), 10_000, len(side) < 10_000)] for side in (synthetic, real))
    pooled = np.concatenate([side[random.choice(10_000, 1000, False)] for side in (x, y)])
    squared = cdist(pooled, pooled, "sqeuclidean")
    gamma = 0.5 / np.median(squared[squared > 0])
    xx, yy, xy = (np.exp(-gamma * cdist(a, b, "sqeuclidean")).sum() for a, b in ((x, x), (y, y), (x, y)))
    shift = x.mean(axis=0) - y.mean(axis=0)
    one, other = np.cov(x.T), np.cov(y.T)
    return {
        "CD": np.mean(KDTree(y).query(x)[0] ** 2) + np.mean(KDTree(x).query(y)[0] ** 2),
        "MMD": (xx + yy - 20_000) / (10_000 * 9999) - 2 * xy / 10_000**2,
        "EMD": np.sqrt(ot.emd2([], [], cdist(x, y), numItermax=10**8)),
        "FPD": shift @ shift + np.trace(one + other - 2 * sqrtm(one @ other).real),
    }


def shapely_hits(found: Boxes, truth: Boxes, threshold: float, bev: bool) -> list[bool]:
    import shapely

    a, b = found.values, truth.values
    polygons = [shapely.polygons(footprints(values)) for values in (a, b)]
    shared = shapely.area(shapely.intersection(polygons[0][:, None], polygons[1]))
    if not bev:
        tops = np.minimum.outer(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
        shared *= (tops - np.maximum.outer(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)).clip(0)
    sizes = [values[:, 3 : 5 if bev else 6].prod(axis=1) for values in (a, b)]
    overlaps = shared / (np.add.outer(*sizes) - shared)
    hits = []
    for row in overlaps:
        hits.append(row.max(initial=0) >= threshold)
        if hits[-1]:
            overlaps[:, row.argmax()] = 0
    return hits


def shapely_map(predictions: dict, labels: dict, classes: list[str], threshold: float, bev: bool) -> float:
    precisions = []
    for name in map(str.lower, classes):
        scores = []
        hits = []
        count = 0
        for frame in labels:
            found, truth = (
                boxes[np.strings.lower(boxes.names) == name] for boxes in (predictions[frame], labels[frame])
            )
            found = found[np.argsort(-found.scores, kind="stable")]
            scores += found.scores.tolist()
            hits += shapely_hits(found, truth, threshold, bev)
            count += len(truth)
        if count:
            true = np.cumsum(np.array(hits)[np.argsort(-np.array(scores))])
            precision = true / np.arange(1, len(true) + 1)
            precisions += [precision[true / count >= recall].max(initial=0) for recall in np.linspace(1 / 40, 1, 40)]
    return float(np.mean(precisions))


def run_peer(case: Path, out: Path) -> None:
    reference = Reference.open(case / "reference")
    track = reference.track
    entry = read_submission(case / "submission.zip", reference.track)
    sides = (entry.frames, [read_cloud(path) for path in reference.frames])
    scores = dense_realism(*(crop(np.concatenate(frames), track.point_cloud_range) for frames in sides))
    labels = read_predictions(case / "reference/detection_gt.json", scored=False)
    for view, threshold in (("3d", 0.5), ("3d", 0.7), ("bev", 0.5)):
        value = shapely_map(entry.predictions, labels, track.class_names, threshold, view == "bev")
        scores[f"mAP_{view}_{threshold}_R40"] = value
    rounded = {name: round(float(value), 8 if name == "MMD" else 6) for name, value in scores.items()}
    (out / "scores.json").write_text(json.dumps(rounded))


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and peak memory in GiB (on Linux)."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--case", default="typical", choices=["typical", "edges"])
    parser.add_argument("--peer-out", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    case = arguments.data / "lumpi/scoring" / arguments.case
    if arguments.peer_out:
        return run_peer(case, arguments.peer_out)

    expected = json.loads((case / "expected_scores.json").read_text())
    with tempfile.TemporaryDirectory() as out:
        inputs = [f"submission={case / 'submission.zip'}", f"reference={case / 'reference'}"]
        ours = ["-m", "lidar_sim2real", "score", *inputs, f"out={out}"]
        peer = [__file__, "--data", str(arguments.data), "--case", arguments.case, "--peer-out", out]
        measure(ours)  # compiles, if need be
        print("| Scorer | Seconds | CPU seconds | Peak GiB | Fields equal to the organisers' |\n|---|---|---|---|---|")
        figures = []
        for name, command in (("`lidar-sim2real score`, with its report", ours), ("Dense, POT and Shapely", peer)):
            figures.append(measure(command))
            scores = json.loads(Path(out, "scores.json").read_text())
            equal = sum(value == expected[key] for key, value in scores.items())
            print(f"| {name} | {' | '.join(f'{value:.2f}' for value in figures[-1])} | {equal} of {len(scores)} |")
    print(f"| Ratio | {' | '.join(f'{ratio:.1f}×' for ratio in np.divide(figures[1], figures[0]))} | |")


if __name__ == "__main__":
    main()
