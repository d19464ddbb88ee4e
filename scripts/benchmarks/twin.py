"""A twin of LUMPI's intersection beside the real one: realism, points per object by range, occupancy and pictures.

The twin is fitted on `lumpi/frames` and scored against the practice kit's reference, which are other frames.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.spatial import KDTree

from lidar_sim2real.challenges.urbantwin.entry import submitted_frames
from lidar_sim2real.challenges.urbantwin.score import realism_terms
from lidar_sim2real.formats.clouds import find_clouds, read_cloud
from lidar_sim2real.formats.kit import Reference
from lidar_sim2real.metrics.coverage import cover, coverage_scores
from lidar_sim2real.metrics.realism import realism_distances
from lidar_sim2real.report.pictures import birds_eye, encode_png
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.background import Background, PointClass
from lidar_sim2real.simulation.twin.clusters import clusters, footprint
from lidar_sim2real.simulation.twin.site_frames import sample_site
from lidar_sim2real.simulation.twin.store import load_twin
from lidar_sim2real.simulation.twin.tuning import sensors_xy
from lidar_sim2real.storage import write_atomic
from lidar_sim2real.verbs.twin import twin

RANGES_M = (0, 10, 15, 20, 40)
SIZES_M = {"Person-sized": (0.3, 1.1), "Car-sized": (3.2, 5.5)}


def print_realism(sides: dict[str, list[list[np.ndarray]]], reference: Reference, draws: int) -> None:
    """Each side has an entry's frames for each seed. The score samples 10,000 points, so shuffling them changes it."""
    real = np.concatenate([read_cloud(path)[:, :3] for path in reference.frames])
    rng = np.random.default_rng(0)

    def realism(points: np.ndarray) -> float:
        return fmean(realism_terms(realism_distances(points, real), reference.track).values())

    print(f"| Frames | Realism of each seed | Their mean | Mean of {draws} shuffles of each | Standard deviation |")
    print("|---" * 5 + "|")
    for name, entries in sides.items():
        pooled = [np.concatenate(frames) for frames in entries]
        scored = [realism(points) for points in pooled]
        shuffled = [realism(rng.permutation(points)) for points in pooled for _ in range(draws)]
        each = ", ".join(f"{score:.4f}" for score in scored)
        print(f"| {name} | {each} | {fmean(scored):.4f} | {fmean(shuffled):.4f} | {np.std(shuffled):.4f} |")


def fit_timed(frames: Path, kit: Path, seed: int, out: Path) -> None:
    wall = time.perf_counter()
    cpu = sum(os.times()[:4])  # with the workers
    twin(real=frames, kit=kit, seed=seed, out=out)
    wall = time.perf_counter() - wall
    cpu = sum(os.times()[:4]) - cpu
    print(f"Fitted with seed {seed} in {wall:.1f} s ({cpu:.1f} s of processor time).", flush=True)


def objects(frames: list[np.ndarray], background: Background, masts: KDTree) -> np.ndarray:
    """(length, range to the nearest sensor, points) of each transient cluster from 1.2 to 2.2 m high."""
    rows = []
    for points in frames:
        moving = background.above_ground(points[background.classify(points) == PointClass.TRANSIENT])
        for cluster in (moving[each] for each in clusters(moving, 0.65) if len(each) > 5):
            if 1.2 < cluster[:, 2].max() < 2.2:
                box = footprint(cluster)
                rows.append((box.length, masts.query(box[:2])[0], len(cluster)))
    return np.array(rows)


def print_objects(sides: dict[str, list[np.ndarray]], masts: KDTree) -> None:
    bands = list(pairwise(RANGES_M))
    print("\n| Median points per object | In a frame |", *(f"{near}–{far} m |" for near, far in bands))
    print("|---" * (len(bands) + 2) + "|")
    found = {name: objects(frames, Background(sample_site(frames)), masts) for name, frames in sides.items()}
    for size, (shortest, longest) in SIZES_M.items():
        for name, rows in found.items():
            _, ranges, counts = rows[(rows[:, 0] > shortest) & (rows[:, 0] < longest)].T
            medians = (np.median(counts[(ranges >= near) & (ranges < far)]) for near, far in bands)
            print(f"| {size}, {name} | {len(counts) / len(sides[name]):.1f} |", *(f"{m:.0f} |" for m in medians))


def print_occupancy(sides: dict[str, list[np.ndarray]]) -> None:
    def cells(points: np.ndarray, size_m: float, axes: int) -> np.ndarray:
        return np.unique(np.floor(points[:, :axes] / size_m).astype(np.int64) @ 4096 ** np.arange(axes))

    def overlap(first: np.ndarray, second: np.ndarray) -> float:
        a = cells(first, 0.5, 3)
        b = cells(second, 0.5, 3)
        return len(np.intersect1d(a, b)) / len(np.union1d(a, b))

    print("\n| Occupancy | Points | 0.2 m pillars | 0.2 m voxels | IoU of 0.5 m voxels with a real frame |")
    print("|---|---|---|---|---|")
    for name, frames in sides.items():
        counts = np.mean([(len(p), len(cells(p, 0.2, 2)), len(cells(p, 0.2, 3))) for p in frames], axis=0)
        iou = fmean(map(overlap, frames, sides["real"][8:] + sides["real"][:8]))
        print(f"| {name} |", *(f"{count:,.0f} |" for count in counts), f"{iou:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds lumpi/")
    parser.add_argument("--twin", type=Path, help="a twin already fitted on those frames")
    parser.add_argument("--seeds", type=int, default=5, help="each has its own twin and its own submitted frames")
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    options = parser.parse_args()
    frames_folder = options.data / "lumpi" / "frames"
    kit = options.data / "lumpi" / "practice_kit"
    real = [read_cloud(path)[:, :3] for path in find_clouds(frames_folder)]
    reference = Reference.open(kit)
    entries = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.seeds):
            folder = options.twin or Path(scratch, str(seed))
            if not options.twin:
                fit_timed(frames_folder, kit, seed, folder)
            simulation = Simulation(twin=folder)
            entries.append(submitted_frames(simulation, reference.track, seed))
        masts = KDTree(sensors_xy(load_twin(folder).rig))
        labelled = list(Generator(simulation).frames(len(real)))
    procedural = submitted_frames(Simulation(), reference.track, 0)
    print_realism({"real": [real], "twin": entries, "procedural": [procedural]}, reference, options.draws)
    sides = {"real": real, "twin": [frame.points[:, :3] for frame in labelled]}
    print_objects(sides, masts)
    print_occupancy(sides)

    background = Background(sample_site(sides["twin"]))
    counts = sum((cover(f.points, background.classify(f.points), f.boxes).counts() for f in labelled), Counter())
    print(
        "\nThe twin's own labels have a coverage of {coverage:.3f}, with {false_boxes:.3f} false.".format(
            **coverage_scores(counts)
        )
    )

    views = [(-40, -40, 40, 40), (-5, 5, 30, 40)]
    rows = [np.hstack([birds_eye(side[0], extent_m=view).image for side in sides.values()]) for view in views]
    print(f"Real beside simulated: {write_atomic(options.out / 'twin.png', encode_png(np.vstack(rows)))}")


if __name__ == "__main__":
    main()
