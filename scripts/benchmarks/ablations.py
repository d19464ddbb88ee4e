"""Train the quick detector, its baselines and its ablations from scratch, and score each on the real sets.

Finished runs are kept in --out and not repeated.
"""

import argparse
from pathlib import Path

from detector import CONTEST_SETS, compared

from lidar_sim2real import Detector, train
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.metrics import contest
from lidar_sim2real.metrics.matching import by_iou


def experiments() -> dict[str, DetectionExperiment]:
    quick = DetectionExperiment.load("quick")
    simulation = quick.simulation

    def site(**changes: object) -> DetectionExperiment:
        return quick.replace(simulation=simulation.replace(site=simulation.site.replace(**changes)))

    return {
        "quick": quick,
        "pointpillars": DetectionExperiment.load("baseline_pointpillars"),
        "second": DetectionExperiment.load("baseline_second"),
        "no_clutter": site(clutter=0),
        "solid_surfaces": site(glass=False, porous_plants=False, ray_drop=False),
        "another_seed": quick.replace(seed=1),
    }


def contest_cells(checkpoints: list[Path], data: Path) -> list[str]:
    """mAP (vehicle, pedestrian, cyclist) on each set."""
    detector = Detector.load(checkpoints, convention="kitti")
    cells = []
    for name in CONTEST_SETS:
        scores = contest.detection_scores([frame.match(by_iou(0.5)) for frame in compared(detector, data / name)])
        cells.append("{:.3f} ({:.2f}, {:.2f}, {:.2f})".format(*scores.values()))
    return cells


def main() -> None:
    known = experiments()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/")
    parser.add_argument("--out", type=Path, default=Path("outputs/ablations"))
    parser.add_argument("--runs", nargs="+", choices=known, default=list(known))
    options = parser.parse_args()
    print("| Run | Training, s | Simulated mAP | `contest/drive` | `contest/frames` |\n|---|---|---|---|---|")
    for name in options.runs:
        trained = train(known[name], out=options.out / name)
        cells = [name, f"{trained.scores['seconds']:.0f}", f"{trained.scores['val/mAP']:.3f}"]
        cells += contest_cells([options.out / name], options.data)
        print(f"| {' | '.join(cells)} |", flush=True)
    if {"quick", "another_seed"} <= {*options.runs}:
        fused = contest_cells([options.out / "quick", options.out / "another_seed"], options.data)
        print(f"| both seeds, fused | | | {' | '.join(fused)} |")


if __name__ == "__main__":
    main()
