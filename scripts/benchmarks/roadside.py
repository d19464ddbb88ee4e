"""The lumpi detector: coverage of the real frames, what a twin adds to it, and AP on simulated rigs.

It is fine-tuned with the twin and without, so that more training is not mistaken for the twin's gain.
"""

import argparse
from pathlib import Path
from statistics import fmean

from lidar_sim2real import Detector, coverage, train, twin
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.metrics.average_precision import rank
from lidar_sim2real.simulation.config import Simulation, Site
from lidar_sim2real.simulation.generator import Generator


def simulated(checkpoint: str) -> None:
    detector = Detector.load(checkpoint)
    site = Site.load("lumpi").replace(frames_per_scene=2)
    print(f"| Simulated rig | mAP | {' | '.join(detector.classes)} |\n" + "|---" * (len(detector.classes) + 2) + "|")
    for sensor, density in (("lumpi", 0.2), ("lumpi", 1), ("random_roadside", 1)):
        frames = list(Generator(Simulation(site=site, sensor=sensor, seed=1000)).frames(40, density=density))
        pairs = list(zip(detector.each(frames, lambda frame: frame.points), (f.boxes for f in frames), strict=True))
        areas = [
            rank(
                ((found[found.names == name], true[true.names == name]) for found, true in pairs), 0.5
            ).average_precision()
            for name in detector.classes
        ]
        print(
            f"| {sensor}, {density:.0%} of the rays | "
            + " | ".join(f"{ap:.2f}" for ap in (fmean(areas), *areas))
            + " |"
        )


def real(frames: Path, checkpoint: str, steps: int, out: Path) -> None:
    runs: dict[str, str | Path] = {checkpoint: checkpoint}
    if steps:
        twin(real=frames, out=out / "twin")
        tuning = DetectionExperiment.load("lumpi").replace(start_from=checkpoint, steps=steps)
        for name, folder in (("without a twin", None), ("with the twin", out / "twin")):
            trained = train(tuning, simulation=tuning.simulation.replace(twin=folder), seed=1, out=out / name)
            runs[f"{steps} more steps {name}"] = trained.written[0]
    print("\n| Real frames | Coverage | On structure or nothing | On still objects |\n|---|---|---|---|")
    for name, source in runs.items():
        scores = coverage(checkpoint=source, frames=frames, out=out / "coverage").scores
        print(
            f"| {name} | "
            + " | ".join(f"{scores[key]:.1%}" for key in ("coverage", "false_boxes", "on_still_objects"))
            + " |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds lumpi/")
    parser.add_argument("--checkpoint", default="lumpi")
    parser.add_argument("--steps", type=int, default=400, help="of fine-tuning; 0 skips it")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/roadside"))
    options = parser.parse_args()
    simulated(options.checkpoint)
    real(options.data / "lumpi" / "frames", options.checkpoint, options.steps, options.out)


if __name__ == "__main__":
    main()
