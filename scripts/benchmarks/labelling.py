"""`label` beside `detect` on real and simulated recordings; its speed and memory; and self-training on its labels."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lidar_sim2real import Detector, label, simulate, train
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.labelled_sets import open_layout
from lidar_sim2real.formats.sequences import each_frame, find_sequences
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import contest
from lidar_sim2real.metrics.clear_mot import count_errors
from lidar_sim2real.metrics.matching import ANY_CLASS, FrameMatch, match_frame
from lidar_sim2real.simulation.config import Rig

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from bag_files import write_bag

PARTS = ("real", "simulated", "speed", "memory", "self_training")
LYFT_STEP_NS = 200_000_000
RATE_HZ = 10
SHORT_FRAMES = 100
WEAK_SENSOR = "beams16"


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")


def matched(results: list[Boxes], labels: list[Boxes], min_iou: float) -> list[FrameMatch]:
    """By the Apollo contest's rules, but at any IoU."""
    named = [contest.in_scored_classes(contest.as_results(boxes)) for boxes in results]
    return [
        match_frame(boxes[boxes.names != ANY_CLASS], contest.in_scored_classes(truth), contest.in_range, min_iou)
        for boxes, truth in zip(named, labels, strict=True)
    ]


def precisions(results: list[Boxes], labels: list[Boxes]) -> list[float | None]:
    """Vehicle AP at IoU 0.7, then each class's at 0.5."""
    tight, loose = (contest.detection_scores(matched(results, labels, min_iou)) for min_iou in (0.7, 0.5))
    return [tight["AP_vehicle"], *(loose[f"AP_{name}"] for name in contest.CLASSES)]


def detected(checkpoint: str | Path, convention: str, clouds: list[FrameFile]) -> list[Boxes]:
    return list(Detector.load(checkpoint, convention=convention).each(clouds, FrameFile.read))


def compare(title: str, clouds: list[FrameFile], labels: list[Boxes], out: Path, **options: object) -> None:
    label(**options, format="apollo", clouds=False, out=out)
    labelled = each_frame(apollo.read_results(out).tracks)
    before = precisions(detected(options["checkpoint"], options["convention"], clouds), labels)
    after = precisions(labelled, labels)
    pairs = ["-" if old is None else f"{old:.3f} to {new:.3f}" for old, new in zip(before, after, strict=True)]
    vehicles = count_errors(matched(labelled, labels, 0.5), "vehicle")
    row(title, vehicles.labels, pairs[0], f"{(after[0] - before[0]) / (1 - before[0]):.0%}", vehicles.mota, *pairs[1:])


def comparison_header() -> None:
    titles = ("Vehicle labels", "Vehicle AP at IoU 0.7", "Error removed", "Vehicle MOTA")
    header("`detect` to `label`", *titles, *(f"AP at 0.5, {name}" for name in contest.CLASSES))


def real(options: argparse.Namespace, work: Path) -> None:
    comparison_header()
    for title, name, convention in (
        ("a bag without poses", "sensors/lyft", "lyft"),
        ("with poses", "contest/drive", "kitti"),
    ):
        folder = options.data / name
        clouds = each_frame(find_sequences(folder / "pcd"))
        if (folder / "pose").exists():
            source = {"frames": folder / "pcd", "poses": folder / "pose"}
        else:
            source = {"frames": work / "lyft.bag"}
            stamps_ns = [1_700_000_000 * 10**9 + step * LYFT_STEP_NS for step in range(len(clouds))]
            write_bag(source["frames"], [cloud.read() for cloud in clouds], stamps_ns)
        labels = each_frame(apollo.read_labels(folder / "label"))
        settings = {"checkpoint": options.checkpoint, "convention": convention}
        compare(f"`{name}`, {title}", clouds, labels, work / convention, **source, **settings)


def recording(out: Path, sensor: str, count: int, mount: str = "vehicle", seed: int = 0) -> Path:
    """One simulated sequence. Its clouds are in `frames`, apart from its poses."""
    rig = Rig.load(sensor).replace(mount=mount)
    settings = {"rate_hz": RATE_HZ, "count": count, "sequence_length": count, "seed": seed}
    simulate(site="street", sensor=rig, labels="physical", out=out, **settings)
    return out


def simulated(options: argparse.Namespace, work: Path) -> None:
    comparison_header()
    for seed, (sensor, mount) in enumerate((s, m) for s in ("ouster", "beams32") for m in ("vehicle", "fixed")):
        folder = recording(work / f"{sensor}_{mount}", sensor, options.frames, mount, seed)
        files = open_layout(folder).labelled_files()
        clouds, labels = [file.frame for file in files], [file.boxes for file in files]
        settings = {"frames": folder / "frames", "checkpoint": options.checkpoint, "convention": "physical"}
        compare(f"`{sensor}`, {mount}, without poses", clouds, labels, work / f"labels_{seed}", **settings)


def cost(title: str, count: int, *words: str) -> None:
    """Of the whole command, from start to exit."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lidar_sim2real", "label", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"label failed on {title}")
    seconds = time.perf_counter() - started
    row(
        title,
        count,
        f"{count / seconds:.1f}",
        f"{(usage.ru_utime + usage.ru_stime) / count:.2f}",
        usage.ru_maxrss // 1024,
    )


def cost_header() -> None:
    header("`label`, from start to exit", "Frames", "Frames/s", "CPU seconds a frame", "Peak MiB")


def speed(options: argparse.Namespace, work: Path) -> None:
    """The first run after an installation includes compiling, so run it twice."""
    folder = recording(work / "drive", "kitti", 2 * options.frames)
    words = (f"frames={folder / 'frames'}", f"checkpoint={options.checkpoint}", f"out={work / 'labels'}")
    cost_header()
    cost("64 beams on a car, with poses", 2 * options.frames, *words, f"poses={folder / 'poses'}")
    cost("64 beams on a car, without poses", 2 * options.frames, *words)


def memory(options: argparse.Namespace, work: Path) -> None:
    """Ten minutes need 6 GB of disk. The labels are written without their clouds."""
    cost_header()
    long_frames = round(options.minutes * 60 * RATE_HZ)
    for count in (max(long_frames // 10, 2), long_frames):
        folder = recording(work / f"site_{count}", "beams32", count, "fixed")
        words = (f"frames={folder / 'frames'}", f"checkpoint={options.checkpoint}", "clouds=false")
        cost("32 beams, fixed", count, *words, f"out={work / f'labels_{count}'}")


def self_training(options: argparse.Namespace, work: Path) -> None:
    """The control is trained as long without the labels, so that further training alone is not taken for a gain."""
    scenes = {"site": "street", "sensor": WEAK_SENSOR, "labels": "physical"}
    drives = {"rate_hz": 5, "sequence_length": options.frames // 2, "count": options.drives * (options.frames // 2)}
    simulate(**scenes, **drives, layout="apollo", out=work / "drives")
    simulate(**scenes, count=2 * options.frames, seed=1, out=work / "others")
    label(frames=work / "drives", checkpoint=options.checkpoint, convention="physical", out=work / "labels")
    settings = {"start_from": options.checkpoint, "steps": options.steps, "validation": {"frames": 0}}
    checkpoints = {
        "As it is": options.checkpoint,
        "Trained on, without labels": train("street", **settings, out=work / "control").written[0],
        "Self-trained": train("street", **settings, labelled=work / "labels", out=work / "self").written[0],
    }
    sets = {f"other simulated `{WEAK_SENSOR}` frames": (work / "others", "physical")}
    if options.data:
        sets["real 16 beams, `sensors/astyx`"] = (options.data / "sensors/astyx", "physical")
    for name, (folder, convention) in sets.items():
        files = open_layout(folder).labelled_files()
        header(f"On {name}", "Vehicle AP at IoU 0.7", *(f"AP at 0.5, {each}" for each in contest.CLASSES))
        for title, checkpoint in checkpoints.items():
            found = detected(checkpoint, convention, [file.frame for file in files])
            row(title, *precisions(found, [file.boxes for file in files]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds contest/ and sensors/")
    parser.add_argument("--checkpoint", default="street")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--frames", type=int, default=SHORT_FRAMES, help="of a short simulated recording")
    parser.add_argument("--minutes", type=float, default=10, help="of the long one, for memory")
    parser.add_argument("--drives", type=int, default=12, help="that are labelled for self-training")
    parser.add_argument("--steps", type=int, default=400, help="of self-training")
    options = parser.parse_args()
    if "real" in options.only and not options.data:
        parser.error("the part `real` needs --data")
    for part in (real, simulated, speed, memory, self_training):
        if part.__name__ in options.only:
            with tempfile.TemporaryDirectory() as work:
                part(options, Path(work))


if __name__ == "__main__":
    main()
