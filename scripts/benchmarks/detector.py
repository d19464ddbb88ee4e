"""A street detector on real sets and simulated sensors. Each figure has its 95 % interval, from a bootstrap.

Simulated frames are kept in --out, and made again only when the simulator changes.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidar_sim2real import Detector, calibrate, simulate
from lidar_sim2real.conventions.config import LabelConvention, load_convention
from lidar_sim2real.conventions.labelling import Labeller
from lidar_sim2real.formats.labelled_sets import LabelledFile, open_layout
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.metrics import bootstrap, contest, kitti, measures
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.metrics.matching import Comparison, by_iou
from lidar_sim2real.metrics.reliability import Reliability
from lidar_sim2real.simulation.config import Site

CONTEST_SETS = ("contest/drive", "contest/frames")
CALIBRATED_SETS = {"lyft": ("lyft", 5), "astyx": ("physical", 20)}  # the nearest preset, and the frames to calibrate on
SMALL_SETS = {"av2": "av2", "nuscenes": "nuscenes", "sustech": "physical"}  # the preset of each
FAMILIES = ("beams16", "beams32", "beams40", "kitti", "ouster", "beams128", "dual", "solid_state", "robot", "lorry")
FRAMES_PER_SCENE = 2
SEED = 1000
# The `kitti` labels of release 0.1.0. They are written out, so that a change of that preset can't make the test easier.
SIMULATED_LABELS = {
    "sink": 0.1,
    "min_points": 4,
    "kinds": {
        "car": {"classes": {"Car": 1}, "size_m": [3.90, 1.63, 1.53]},
        "small_van": {"classes": {"Car": 1}, "size_m": [4.25, 1.75, 1.81]},
        "van": {"classes": {"Car": 1}, "size_m": [5.25, 1.96, 2.20]},
        "truck": {"classes": {"Truck": 1}, "size_m": [8.50, 2.52, 3.20]},
        "bus": {"classes": {"Truck": 1}},
        "person": {"classes": {"Pedestrian": 1}, "size_m": [0.82, 0.63, 1.76], "follow": [0.65, 1, 1]},
        "bicycle": {"classes": {"Cyclist": 1}, "size_m": [1.76, 0.63, 1.74], "follow": [0.8, 0.8, 0.8]},
        "motorcycle": {"classes": {"Cyclist": 1}, "size_m": [1.90, 0.72, 1.70]},
    },
}
CRITERIA_COLUMNS = ("Labels", "IoU 0.5", "IoU 0.7", "By centre")


@dataclass(frozen=True)
class Run:
    data: Path
    checkpoint: str
    device: str | None
    frames: int
    out: Path

    def detector(self, convention: LabelConvention | str, thorough: bool = False) -> Detector:
        return Detector.load(self.checkpoint, thorough, self.device, convention=convention)


def detected(detector: Detector, files: Sequence[LabelledFile]) -> list[tuple[Boxes, LabelledFile, Levelling]]:
    found = detector.detect_each([file.frame for file in files], lambda frame: frame.read())
    return [(each.boxes, file, each.levelling) for each, file in zip(found, files, strict=True)]


def compared(detector: Detector, folder: Path) -> list[Comparison]:
    """As `validate` compares them. In the Apollo layout, that is by the contest's rules."""
    layout = open_layout(folder)
    return [LabelledScorer(layout).compare(*frame) for frame in detected(detector, layout.labelled_files())]


def ap_table(frames: Sequence[Comparison], frames_per_group: int = 1) -> measures.ApTable:
    resamples = bootstrap.resample(np.arange(len(frames)) // frames_per_group)
    return measures.ap_table(frames, contest.all_point_ap, resamples)


def mean_ap(frames: Sequence[Comparison], frames_per_group: int = 1) -> bootstrap.Estimate:
    resamples = bootstrap.resample(np.arange(len(frames)) // frames_per_group)
    return bootstrap.mean_ap([frame.match(by_iou(0.5)) for frame in frames], contest.all_point_ap, resamples)


def criteria_cells(row: dict[str, bootstrap.Estimate]) -> list[object]:
    return [row["iou50"].count, *(ap.text() for ap in row.values())]


def class_cells(table: measures.ApTable, names: Sequence[str]) -> list[str]:
    """AP at IoU 0.5, and the count of labels."""
    return [
        f"{table[name]['iou50'].value:.2f} of {table[name]['iou50'].count}" if name in table else "-" for name in names
    ]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def kitti_part(run: Run) -> None:
    files = open_layout(run.data / "kitti/detection").labelled_files()
    frames = [kitti.KittiFrame.of(*frame) for frame in detected(run.detector("kitti"), files)]
    cells = {cell.score_name: cell for cell in kitti.kitti_table(frames, bootstrap.resample(range(len(frames))))}
    print_head("`kitti/detection`, moderate", "Labels", "3D", "Bird's-eye", "3D, easy", "3D, hard")
    for name, *_ in kitti.CLASSES:
        keys = (f"3d_{name}_moderate", f"bev_{name}_moderate", f"3d_{name}_easy", f"3d_{name}_hard")
        aps = [cells[f"kitti_{key}"].ap for key in keys]
        print_row(name, aps[0].count, *(ap.text(decimals=1) for ap in aps))


def calibrated_part(run: Run) -> None:
    print_head("Vehicles, without the frames calibrated on", "Convention", *CRITERIA_COLUMNS)
    for name, (preset, count) in CALIBRATED_SETS.items():
        folder = run.data / "sensors" / name
        out = run.out / f"calibrate_{name}"
        calibrate(checkpoint=run.checkpoint, labels=folder, count=count, out=out)
        fitted = load_convention(out / "convention.yaml")
        seen = {record.sha256 for record in fitted.fitted_to}
        labelled = LabelledSet(folder, use="validation")
        files = [
            file for file, record in zip(labelled.files, labelled.records, strict=True) if record.sha256 not in seen
        ]
        assert len(files) == len(labelled) - count

        detector = run.detector(preset)
        found = [detector.objects(file.frame.read()) for file in files]
        scorer = LabelledScorer(labelled.source)
        for title, convention in ((f"`{preset}`", detector.convention), (f"calibrated on {count} frames", fitted)):
            draw = Labeller(convention, detector.finisher.learnt)
            frames = [
                scorer.compare(levelling.to_frame(draw(objects)), file, levelling)
                for (objects, levelling), file in zip(found, files, strict=True)
            ]
            print_row(f"`{name}`", title, *criteria_cells(ap_table(frames)["vehicle"]))


def small_sets_part(run: Run) -> None:
    sets = {name: compared(run.detector(preset), run.data / "sensors" / name) for name, preset in SMALL_SETS.items()}
    tables = {f"`{name}` as `{SMALL_SETS[name]}`": ap_table(frames) for name, frames in sets.items()}
    tables["Pooled"] = ap_table([frame for frames in sets.values() for frame in frames])
    for category in ("pedestrian", "vehicle"):
        print_head(f"{category.capitalize()}s", *CRITERIA_COLUMNS)
        for title, table in tables.items():
            print_row(title, *criteria_cells(table[category]))


def contest_part(run: Run) -> None:
    print_head("The contest's rules", "mAP", *(name.capitalize() for name in contest.CLASSES))
    for thorough in (False, True):
        detector = run.detector("kitti", thorough)
        for name in CONTEST_SETS:
            frames = compared(detector, run.data / name)
            title = f"`{name}`" + (", `thorough=true`" if thorough else "")
            print_row(title, mean_ap(frames).text(), *class_cells(ap_table(frames), contest.CLASSES))


def simulated(run: Run, sensor: str, count: int, name: str) -> list[Comparison]:
    labels = load_convention(SIMULATED_LABELS)
    site = Site.load("street").replace(frames_per_scene=FRAMES_PER_SCENE)
    simulate(site=site, sensor=sensor, labels=labels, count=count, seed=SEED, out=run.out / name)
    return compared(run.detector(labels), run.out / name)


def calibration_error(frames: Sequence[Comparison]) -> str:
    error = Reliability.of(frames).error(bootstrap.resample(np.arange(len(frames)) // FRAMES_PER_SCENE))
    return f"{error.text()} of {error.count}" if error else "-"


def street_part(run: Run) -> None:
    frames = simulated(run, "kitti", 3 * run.frames, "street")
    print_head(f"Simulated `street`, {len(frames)} sweeps", *CRITERIA_COLUMNS)
    for name, row in ap_table(frames, FRAMES_PER_SCENE).items():
        print_row(name, *criteria_cells(row))
    print_head("Score", "Results", "Mean score", "Share of hits")
    for band, row in Reliability.of(frames).bins().items():
        print_row(band, row["results"], f"{row['mean score']:.3f}", f"{row['hits']:.3f}")
    print(f"\nCalibration error: {calibration_error(frames)} results.")


def families_part(run: Run) -> None:
    classes = load_convention(SIMULATED_LABELS).classes()
    print_head(f"Simulated sensor, {run.frames} sweeps", "mAP", *classes, "Calibration error")
    for sensor in FAMILIES:
        frames = simulated(run, sensor, run.frames, sensor)
        cells = class_cells(ap_table(frames, FRAMES_PER_SCENE), classes)
        print_row(f"`{sensor}`", mean_ap(frames, FRAMES_PER_SCENE).text(), *cells, calibration_error(frames))


REAL_PARTS = {
    "kitti": kitti_part,
    "calibrated": calibrated_part,
    "small_sets": small_sets_part,
    "contest": contest_part,
}
PARTS = REAL_PARTS | {"street": street_part, "families": families_part}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds kitti/, sensors/ and contest/")
    parser.add_argument("--checkpoint", default="street")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", help="such as cpu or cuda; by default, a GPU if there is one")
    parser.add_argument(
        "--frames", type=int, default=64, help="for each simulated sensor; `street` has three times as many"
    )
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/detector"))
    options = parser.parse_args()
    if options.data is None and REAL_PARTS.keys() & options.only:
        parser.error(f"--data is needed for {', '.join(REAL_PARTS)}")
    run = Run(options.data, options.checkpoint, options.device, options.frames, options.out)
    for name in options.only:
        PARTS[name](run)


if __name__ == "__main__":
    main()
