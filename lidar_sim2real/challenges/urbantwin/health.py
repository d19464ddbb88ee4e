"""Whether an entry's detector works, judged without the test frames and beside the shipped detector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from lidar_sim2real import progress
from lidar_sim2real.challenges.urbantwin.entry import frames_like_the_kit, in_track_classes
from lidar_sim2real.challenges.urbantwin.score import pairs_by_class
from lidar_sim2real.challenges.urbantwin.site import RealSite, spread, thinned_like_the_kit
from lidar_sim2real.formats.kit import Track
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics.average_precision import rank
from lidar_sim2real.metrics.coverage import cover, coverage_scores
from lidar_sim2real.report.notes import CONFIDENT_SCORE
from lidar_sim2real.report.page import Table
from lidar_sim2real.report.tables import Cell
from lidar_sim2real.simulation.config import Simulation

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

FORMAT_VERSION = 1
SIMULATED_SCENES = 8
FRAMES_PER_SCENE = 2
REAL_FRAMES = 16
COVERING_SCORE = 0.3
_FIRST_SCENE = 2**41  # far from the scenes of the submitted frames and of the demo

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Criterion:
    meaning: str
    limit: float  # whatever the shipped detector reaches
    share_of_shipped: float  # of the shipped detector's figure, where that asks for more
    advice: str
    is_upper_limit: bool = False


_TRAIN_LONGER = "Train for longer: leave out steps=, or raise it, and see whether the training curves still improve."
CRITERIA = {
    "confident_boxes": Criterion(
        f"boxes scoring {CONFIDENT_SCORE} or more for each simulated label", 0.1, 0.4, _TRAIN_LONGER
    ),
    "simulated_mAP": Criterion("mAP on unseen simulated frames", 0.1, 0.6, _TRAIN_LONGER),
    "coverage": Criterion(
        "share of the real frames' moving points that lie in boxes",
        0.5,
        0.9,
        "If the simulated checks pass, the simulation is unlike the real frames: look at twin/comparison.png, and "
        "check simulation.sensor=.",
    ),
    "false_boxes": Criterion(
        "share of boxes on the real frames that stand on structure or on nothing",
        0.12,
        0,
        "Run the coverage verb to see which boxes are false, and train with a higher twin_share=.",
        is_upper_limit=True,
    ),
}


@dataclass(frozen=True)
class Check:
    name: str  # a key of `CRITERIA`
    value: float | None  # None: not measured
    shipped: float | None

    @property
    def criterion(self) -> Criterion:
        return CRITERIA[self.name]

    @property
    def limit(self) -> float:
        return max(self.criterion.limit, self.criterion.share_of_shipped * (self.shipped or 0))

    @property
    def ok(self) -> bool | None:
        if self.value is None:
            return None
        return self.value <= self.limit if self.criterion.is_upper_limit else self.value >= self.limit

    @property
    def requirement(self) -> str:
        return f"{'at most' if self.criterion.is_upper_limit else 'at least'} {self.limit:.3f}"

    def failure(self) -> str:
        beside = "" if self.shipped is None else f" The shipped detector has {self.shipped:.3f}."
        return (
            f"Check failed: {self.name} ({self.criterion.meaning}) is {self.value:.3f}, "
            f"and should be {self.requirement}.{beside}"
        )


@dataclass(frozen=True)
class Health:
    checks: list[Check]
    simulated_frames: int
    real_frames: int

    @classmethod
    def of(cls, own: Figures, shipped: Figures, simulated_frames: int, real_frames: int = 0) -> Self:
        return cls([Check(name, own.get(name), shipped.get(name)) for name in CRITERIA], simulated_frames, real_frames)

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.ok is False]

    def alerts(self) -> list[str]:
        """What must be read before any score."""
        if not self.failed:
            return []
        verdict = f"This detector is not fit to upload. {self.failed[0].criterion.advice}"
        return [*(check.failure() for check in self.failed), verdict]

    def record(self) -> dict[str, Any]:
        """The content of health.json."""
        checks = {
            check.name: {
                "ok": check.ok,
                "value": check.value,
                "shipped": check.shipped,
                "at_most" if check.criterion.is_upper_limit else "at_least": check.limit,
                "meaning": check.criterion.meaning,
            }
            for check in self.checks
        }
        frames = {"simulated": self.simulated_frames, "real": self.real_frames}
        return {"format_version": FORMAT_VERSION, "ok": not self.failed, "checks": checks, "frames": frames}

    def table(self) -> Table:
        """Of the checks that were measured."""
        measured = [check for check in self.checks if check.ok is not None]
        rows: list[list[Cell]] = [
            [check.name, check.value, check.shipped, check.requirement, "passed" if check.ok else "FAILED"]
            for check in measured
        ]
        meanings = " ".join(f"{check.name}: {check.criterion.meaning}." for check in measured)
        real = (
            f" and {self.real_frames} permitted real ones" if self.real_frames else ". Checks on real frames need real="
        )
        caption = f"Measured on {self.simulated_frames} simulated frames{real}. {meanings}"
        columns = ["Check", "This detector", "Shipped detector", "Must be", "Result"]
        return Table("Checks of the detector", columns, rows, caption)


def check_health(
    detector: "Detector", shipped: "Detector | None", simulation: Simulation, track: Track, site: RealSite | None
) -> Health:
    """`shipped` is None where `detector` is the shipped one. `simulation` made the training data."""
    scenes = range(_FIRST_SCENE, _FIRST_SCENE + SIMULATED_SCENES)
    made = frames_like_the_kit(simulation.replace(labels=detector.convention), track, scenes, FRAMES_PER_SCENE)
    frames = list(progress.track(made, "Simulating frames to check on", len(scenes) * FRAMES_PER_SCENE))
    labels = {str(row): in_track_classes(frame.boxes, track) for row, frame in enumerate(frames)}

    def figures(judged: "Detector") -> Figures:
        found = progress.track(judged.each(frames, lambda frame: frame.points), "Checking", len(frames))
        predictions = {name: in_track_classes(boxes, track) for name, boxes in zip(labels, found, strict=True)}
        return labelled_figures(predictions, labels, track.class_names) | (_real_figures(judged, site) if site else {})

    own = figures(detector)
    real_frames = min(len(site.records), REAL_FRAMES) if site else 0
    return Health.of(own, figures(shipped) if shipped else own, len(frames), real_frames)


def labelled_figures(predictions: Mapping[str, Boxes], labels: Mapping[str, Boxes], classes: Sequence[str]) -> Figures:
    """Those of simulated frames, by the challenge's own AP."""
    pairs = pairs_by_class(predictions, labels, classes)
    if not pairs:
        return {}
    confident = sum(int((boxes.scores >= CONFIDENT_SCORE).sum()) for boxes in predictions.values())
    return {
        "confident_boxes": confident / sum(map(len, labels.values())),
        "simulated_mAP": fmean(rank(frames, 0.5).average_precision() for frames in pairs.values()),
    }


def _real_figures(detector: "Detector", site: RealSite) -> Figures:
    levelling = site.frames.levelling
    files = spread(list(site.records), REAL_FRAMES)
    clouds = [thinned_like_the_kit(site.frames.select(file.read())) for file in files]
    found = detector.each(clouds, lambda points: points)
    counts: Counter[str] = Counter()
    for cloud, boxes in zip(progress.track(clouds, "Checking on real frames"), found, strict=True):
        points = levelling.points(cloud[:, :3])
        covering = levelling.to_level(boxes[boxes.scores >= COVERING_SCORE])
        counts += cover(points, site.background.classify(points), covering).counts()
    scores = coverage_scores(counts)
    return {name: scores[name] for name in ("coverage", "false_boxes")}
