"""The CPU-sized baselines beside our model, and what see-through surfaces earn. Each is a sweep, with its own table.

Together they train for over three hours on one core. Finished runs are kept in --out and not repeated.
"""

import argparse
import sys
from pathlib import Path

from lidar_sim2real.cli.main import main as command

SWEEPS = {
    "baselines": ["--config-name", "baselines"],
    "surfaces": [
        *("-m", "experiment=quick", "simulation.labels=kitti", "seed=0,1", "show=[AP_vehicle_iou50,seconds]"),
        "simulation.site.glass=true,false",
        "simulation.site.porous_plants=${simulation.site.glass}",
        "simulation.site.ray_drop=${simulation.site.glass}",
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    parser.add_argument("--only", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("overrides", nargs="*", help="options of every training, such as trainer.threads=1")
    options = parser.parse_args()
    reference = f"reference={options.data / 'contest/frames'}"
    statuses = [
        command(["train", *SWEEPS[name], reference, f"out={options.out / name}", *options.overrides])
        for name in options.only
    ]
    sys.exit(max(statuses))


if __name__ == "__main__":
    main()
