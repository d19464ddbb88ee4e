"""Detection beside the fastest PointPillars that a user could run, a first run's wait, and training's pace.

The peer needs the `peers` extra. To measure a newer CPU as one with AVX2 only, set NUMBA_CPU_NAME=haswell,
NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2, ATEN_CPU_CAPABILITY=avx2 and ONEDNN_MAX_CPU_ISA=AVX2.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lidar_sim2real import Detector, detect, read_cloud, train
from lidar_sim2real.detection.experiment import DetectionExperiment

ROUNDS = 7
PILLAR_GRID = (1, 64, 512, 512)  # 0.2 m pillars out to 51.2 m
OCCUPIED_PILLARS = 0.06
TRAINING_STEPS = {"street": 288, "lumpi": 216}


class PointPillarsNetwork(nn.Module):
    """The published backbone, neck and anchor head for three classes, as they are once batch norms are folded in."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        self.necks = nn.ModuleList()
        channels = PILLAR_GRID[1]
        for level, (width, depth) in enumerate([(64, 3), (128, 5), (256, 5)]):
            layers = [nn.Conv2d(channels, width, 3, 2, 1), *(nn.Conv2d(width, width, 3, 1, 1) for _ in range(depth))]
            self.blocks.append(nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU()))))
            enlarge = nn.ConvTranspose2d if level else nn.Conv2d
            self.necks.append(nn.Sequential(enlarge(width, 128, 2**level, 2**level), nn.ReLU()))
            channels = width
        self.head = nn.Conv2d(3 * 128, 6 * (3 + 7 + 2), 1)

    def forward(self, image: Tensor) -> Tensor:
        levels = []
        for block, neck in zip(self.blocks, self.necks, strict=True):
            image = block(image)
            levels.append(neck(image))
        return self.head(torch.cat(levels, dim=1))


def peers() -> dict[str, Callable[[], object]]:
    """PointPillars' network on one OpenVINO thread. Making pillars and NMS aren't counted, which favours it."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that nothing is sent
    import nncf
    import openvino

    torch.manual_seed(0)
    image = (torch.rand(PILLAR_GRID) * (torch.rand(PILLAR_GRID[2:]) < OCCUPIED_PILLARS)).numpy()
    model = openvino.convert_model(PointPillarsNetwork().eval(), example_input=image, input=list(PILLAR_GRID))
    models = {"float32": model, "int8": nncf.quantize(model.clone(), nncf.Dataset([image]), subset_size=1)}
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    requests = {
        name: openvino.compile_model(each, "CPU", settings).create_infer_request() for name, each in models.items()
    }
    return {
        f"PointPillars' network, OpenVINO, {name}": lambda request=request: request.infer([image], True, True)
        for name, request in requests.items()
    }


def one_thread(data: Path) -> None:
    """The contestants take turns, so that they meet the same conditions."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    detector = Detector.load("street", device="cpu")
    points = read_cloud(data / "apollo" / "1.pcd")
    jobs = {"`street`, points to boxes": lambda: detector(points), **peers()}
    rounds = [[_seconds(job, time.process_time) for job in jobs.values()] for _ in range(ROUNDS + 1)]
    seconds = np.array(rounds[1:])
    print("| One sweep on one thread | CPU seconds | `street` is faster by |\n|---|---|---|")
    for name, own, ratio in zip(jobs, np.median(seconds, 0), np.median(seconds / seconds[:, :1], 0), strict=True):
        print(f"| {name} | {own:.3f} | {ratio:.1f}× |")
    torch.set_num_threads(threads)


def files_to_files(data: Path, scratch: Path, sweeps: int = 200) -> None:
    (frames := scratch / "result_1_1_frame").mkdir()
    for index in range(sweeps):
        shutil.copyfile(data / "apollo" / f"{index % 2 + 1}.pcd", frames / f"{5 * index}.pcd")
    seconds = [
        _seconds(lambda: detect(checkpoint="street", frames=frames, challenge="apollo", out=scratch / "out"))
        for _ in range(3)
    ]
    print(f"\n`detect` on {sweeps} sweeps, loading the model included: {sweeps / np.median(seconds):.1f} a second")


def first_runs(data: Path, scratch: Path) -> None:
    def command(*words: object, cache: str = "none") -> float:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch / cache)}
        line = [sys.executable, *map(str, words)]
        return _seconds(lambda: subprocess.run(line, env=environment, cwd=scratch, check=True, capture_output=True))

    importing = np.median([command("-c", "import torch") for _ in range(3)])
    print(f"\n| Command | First run, s | Times `import torch` ({importing:.1f} s) | Later, s |\n|---|---|---|---|")
    for verb, *options in (("detect", "checkpoint=street", f"frames={data.absolute() / 'apollo'}"), ("submit",)):
        first, later = (command("-m", "lidar_sim2real", verb, *options, cache=verb) for _ in range(2))
        print(f"| `{verb}` | {first:.1f} | {first / importing:.1f} | {later:.1f} |", flush=True)


def training(scratch: Path) -> None:
    """From an empty scene cache, so that every scene is simulated."""
    print("\n| Experiment | Steps | Frames a second |\n|---|---|---|")
    os.environ["LIDAR_SIM2REAL_CACHE"] = str(scratch / "scenes")
    for name, steps in TRAINING_STEPS.items():
        experiment = DetectionExperiment.load(name).replace(validation={"frames": 0})
        train(experiment.replace(steps=2, seed=1), out=scratch / "compiling")
        seconds = train(experiment.replace(steps=steps), out=scratch / name).scores["seconds"]
        print(f"| `{name}` | {steps} | {steps * experiment.batch_size / seconds:.1f} |", flush=True)


def _seconds(job: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    job()
    return clock() - started


def main() -> None:
    parts = ("peer", "files", "start", "training")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds apollo/")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "peer" in options.only:
            one_thread(options.data)
        if "files" in options.only:
            files_to_files(options.data, Path(folder))
        if "start" in options.only:
            first_runs(options.data, Path(folder))
        if "training" in options.only:
            training(Path(folder))


if __name__ == "__main__":
    main()
