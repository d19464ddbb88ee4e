"""Seconds and peak memory of each command, from start to exit, on a small and a large simulated input.

`train` and `check` are left out: other benchmarks measure them. Memory is that of the largest process.
The first run after an installation includes compiling, so run it twice.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# KITTI's left colour camera, for the simulated drives.
CALIBRATION = """P2: 721.54 0 609.56 0 0 721.54 172.85 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.08 1 0 0 -0.27
"""
FRAMES = {"small": 8, "large": 64}
# Each name is also the folder of that command's results, which later commands read from {work}.
COMMANDS = {
    "simulate": "simulate site=lumpi count={count}",
    "simulate_site": "simulate site=lumpi density=0.5 rate_hz=0.5 count={count}",
    "simulate_drive": "simulate site=street sensor=kitti rate_hz=10 count={count}",
    "simulate_apollo": "simulate site=street layout=apollo rate_hz=2 sequence_length=16 count={count}",
    "twin": "twin real={work}/simulate_site/frames bounds_m=[-40,-40,-5,40,40,5]",
    "simulate_twin": "simulate twin={work}/twin count={count}",
    "coverage": "coverage checkpoint=lumpi frames={work}/simulate_site/frames",
    "validate": "validate checkpoint=lumpi labels={work}/simulate_site",
    "calibrate": "calibrate checkpoint=lumpi labels={work}/simulate_site",
    "view": "view frames={work}/simulate_site",
    "detect": "detect checkpoint=street challenge=apollo convention=kitti frames={work}/simulate_apollo",
    "track": "track detections={work}/detect reference={work}/simulate_apollo",
    "score_apollo": "score challenge=apollo submission={work}/track reference={work}/simulate_apollo",
    "flow": "flow frames={work}/simulate_drive calib={work}/../calib.txt",
    "submit": "submit",
    "score": "score submission={work}/submit/submission.zip reference={work}/submit/demo_kit",
}
ONE_SIZE = ("submit", "score")  # an entry always has 50 frames


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def run(name: str, count: int, work: Path, checkout: Path) -> Cost:
    shutil.rmtree(work / name, ignore_errors=True)  # or the results would be reused
    words = [word.format(count=count, work=work) for word in COMMANDS[name].split()]
    command = [sys.executable, "-m", "lidar_sim2real", *words, f"out={work / name}"]
    headless = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=checkout, env=headless, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{output.read().decode()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument(
        "--only", nargs="+", choices=COMMANDS, default=COMMANDS, help="after a whole run made the inputs"
    )
    parser.add_argument("--checkout", type=Path, default=Path.cwd(), help="the source to time, such as a release's")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/commands"))
    options = parser.parse_args()
    out = options.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    (out / "calib.txt").write_text(CALIBRATION)
    print("| Command | Frames | Seconds | CPU seconds | Peak MiB |\n|---|---|---|---|---|")
    for name in options.only:
        for size, count in {"small": 50}.items() if name in ONE_SIZE else FRAMES.items():
            cost = run(name, count, out / size, options.checkout)
            print(
                f"| {name} | {count} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.peak_mib:,.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
