"""What each step of a LUMPI entry gains: mAP on simulated frames with LUMPI's habits, and coverage of real ones."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from lidar_sim2real import Detector
from lidar_sim2real.challenges.urbantwin.demo import demo_track
from lidar_sim2real.challenges.urbantwin.entry import frames_like_the_kit, in_track_classes
from lidar_sim2real.challenges.urbantwin.health import COVERING_SCORE
from lidar_sim2real.challenges.urbantwin.post_processing import PostProcessing
from lidar_sim2real.challenges.urbantwin.score import pairs_by_class
from lidar_sim2real.challenges.urbantwin.site import RealSite, thinned_like_the_kit
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.formats.lumpi import SCORED_CLASSES
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.metrics.average_precision import rank
from lidar_sim2real.metrics.coverage import cover, coverage_scores
from lidar_sim2real.simulation.config import Simulation, Site
from lidar_sim2real.simulation.twin.background import Background
from lidar_sim2real.simulation.twin.site_frames import sample_site

TRACK = demo_track()
FRAMES_PER_SCENE = 16
RIDERS_AS_PEOPLE = 0.4
DEFAULT = PostProcessing.for_track(TRACK, has_background=True)
STEPS = {
    "Nothing": PostProcessing(),
    "Bus or Truck by size": PostProcessing(buses_by_size=True),
    "Riders as Person too": PostProcessing(riders_as_people=True),
    "Low-scored copies": PostProcessing(low_copies=True),
    "Static structure": PostProcessing(background_weight=DEFAULT.background_weight),
    "All four": DEFAULT,
}


def with_habits(labels: Boxes, rng: np.random.Generator) -> Boxes:
    """Renamed as entrants report it of LUMPI's later labels."""
    names = labels.names.astype(object)
    draws = rng.random(len(labels))
    length, height = labels.values[:, 3], labels.values[:, 5]
    is_bus_sized = (length > 10.5) & (length < 13.5) & (height > 2.8) & (height < 3.45)
    is_long = np.isin(labels.names, ["Bus", "Truck"])
    names[is_long] = np.where(draws < np.where(is_bus_sized, 0.8, 0.1), "Bus", "Truck")[is_long]
    names[np.isin(labels.names, ["Bicycle", "Motorcycle"]) & (draws < RIDERS_AS_PEOPLE)] = "Person"
    return Boxes.of(labels.values, names.tolist())


def finished(detector: Detector, clouds: Sequence[np.ndarray], site: RealSite) -> dict[str, list[Boxes]]:
    """Each frame's boxes after each of `STEPS`, and after all with eight views."""

    def through(judged: Detector, steps: dict[str, PostProcessing]) -> dict[str, list[Boxes]]:
        found = [in_track_classes(boxes, TRACK) for boxes in judged.each(clouds, lambda points: points)]
        shares = list(map(site.structure_shares, clouds, found))
        return {name: list(map(step, found, shares)) for name, step in steps.items()}

    return through(detector.with_one_view(), STEPS) | through(detector, {"All four, and eight views": DEFAULT})


def simulated(detector: Detector, scenes: int) -> None:
    site = Site.load("lumpi")
    site = site.replace(mix=site.mix | {"bus": 15, "truck": 15})  # enough of both to measure
    simulation = Simulation(site=site, labels="lumpi", seed=1000)
    rng = np.random.default_rng(0)
    labels: list[Boxes] = []
    found: dict[str, list[Boxes]] = {}
    for scene in range(scenes):
        frames = list(frames_like_the_kit(simulation, TRACK, [scene], FRAMES_PER_SCENE))
        clouds = [frame.points for frame in frames]
        sample = sample_site(clouds)
        labels += [with_habits(frame.boxes, rng) for frame in frames]
        for name, boxes in finished(detector, clouds, RealSite(sample, Background(sample), {})).items():
            found.setdefault(name, []).extend(boxes)
    ids = list(map(str, range(len(labels))))
    counts = Counter(Boxes.join(labels).names.tolist())
    titles = [f"{name} ({counts[name]})" for name in SCORED_CLASSES if counts[name]]
    print(f"| {len(labels)} simulated frames | mAP | {' | '.join(titles)} |\n" + "|---" * (len(titles) + 2) + "|")
    for name, boxes in found.items():
        pairs = pairs_by_class(dict(zip(ids, boxes, strict=True)), dict(zip(ids, labels, strict=True)), SCORED_CLASSES)
        areas = [rank(frames, 0.5).average_precision() for frames in pairs.values()]
        print(f"| {name} | " + " | ".join(f"{ap:.3f}" for ap in (fmean(areas), *areas)) + " |", flush=True)


def real(detector: Detector, folder: Path) -> None:
    """The background that judges the boxes is the one that lowers their scores, which flatters that step."""
    site = RealSite.read(find_frames(folder), Guard(), TRACK)
    clouds = [thinned_like_the_kit(site.frames.select(file.read())) for file in site.records]
    print(f"\n| {len(clouds)} real frames, thinned | Coverage | False boxes |\n|---|---|---|")
    for name, found in finished(detector, clouds, site).items():
        counts: Counter[str] = Counter()
        for cloud, boxes in zip(clouds, found, strict=True):
            points = site.frames.level(cloud)
            covering = site.frames.levelling.to_level(boxes[boxes.scores >= COVERING_SCORE])
            counts += cover(points, site.background.classify(points), covering).counts()
        scores = coverage_scores(counts)
        print(f"| {name} | {scores['coverage']:.1%} | {scores['false_boxes']:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds lumpi/")
    parser.add_argument("--checkpoint", default="lumpi")
    parser.add_argument("--scenes", type=int, default=4)
    options = parser.parse_args()
    detector = Detector.load(options.checkpoint, thorough=True, convention=LabelConvention.load("lumpi"))
    simulated(detector, options.scenes)
    real(detector, options.data / "lumpi" / "frames")


if __name__ == "__main__":
    main()
