"""Measure every figure in docs/figures.md, one benchmark after another, and print their tables."""

import argparse
import subprocess
import sys
from pathlib import Path

from lidar_sim2real import train

BENCHMARKS = (
    "detector",
    "speed",
    "levelling",
    "roadside",
    "entry",
    "twin",
    "recordings",
    "tracking",
    "labelling",
    "flow",
    "scorer",
    "sparse",
    "simulator",
    "commands",
    "baselines",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    options = parser.parse_args()
    failed = []
    for name in options.only:
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), "--data", options.data]
        if name == "flow":
            command += ["--paper", train("flow_paper", out="outputs/benchmarks/flow_paper").written[0]]
        if subprocess.run(command).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
