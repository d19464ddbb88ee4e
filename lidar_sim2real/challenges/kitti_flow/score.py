"""Scoring estimates as KITTI's development kit does."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lidar_sim2real.challenges.kitti_flow.rules import entry_name
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.flow import FLOW_SUFFIXES, FlowTruth, benchmark_window, read_flow
from lidar_sim2real.formats.flow_folders import TruthFolder, pair_number
from lidar_sim2real.metrics.flow import FlowErrors


@dataclass
class Scorer:
    """Pools the errors of estimates at full size or of the benchmark's crop, and notes what a reader should know."""

    errors: FlowErrors = field(default_factory=FlowErrors)
    by_pair: dict[str, dict[str, float | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, estimate: np.ndarray, truth: FlowTruth) -> None:
        """`estimate` is (H, W, 2), and NaN where it is unknown."""
        height, width = truth.flow.shape[:2]
        if estimate.shape != truth.flow.shape:
            window = benchmark_window(width, height)
            if estimate.shape[1::-1] != window[2:]:
                raise InputError(
                    f"{name} is {estimate.shape[1]} × {estimate.shape[0]} pixels, its ground truth {width} × {height}."
                )
            truth = truth.cropped(*window)
            self._note(f"Scored on the bottom {window[3]} × {window[2]} pixels.")
        if not np.isfinite(estimate).all():
            estimate = fill_gaps(estimate)
            self._note("Pixels without an estimate were filled from their row, as KITTI does.")
        if truth.foreground is None:
            self._note("Fl-BG and Fl-FG need the ground truth's obj_map.")
        own = FlowErrors()
        own.add(estimate, truth)
        self.errors.add(estimate, truth)
        self.by_pair[name] = own.scores()

    def scores(self) -> dict[str, float | None]:
        """Over all the estimates; none if there were none."""
        return self.errors.scores() if self.by_pair else {}

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def read_truth(path: str | Path) -> FlowTruth:
    """One file, with its `flow_noc` and `obj_map` if it lies in KITTI's `flow_occ`."""
    path = Path(path).absolute()
    if path.parent.name == "flow_occ" and path.is_file() and (number := pair_number(path)) is not None:
        return TruthFolder(path.parent)[number]
    return FlowTruth(read_flow(path))


def score_entry(submission: str | Path, reference: str | Path) -> Scorer:
    """A zip or folder against KITTI's training folder, or one flow file against another."""
    scorer = Scorer()
    if Path(reference).suffix.lower() in FLOW_SUFFIXES:
        files = [path for path in list_files(submission) if path.suffix.lower() in FLOW_SUFFIXES]
        files = files if len(files) == 1 else [path for path in files if path.stem == Path(reference).stem]
        if len(files) != 1:
            raise InputError(f"{reference} is one pair's flow, so the submission must be one flow file.")
        scorer.add(files[0].name, read_flow(files[0]), read_truth(reference))
        return scorer
    truths = TruthFolder(reference)
    for number, path in _estimates(submission):
        if number in truths.numbers:
            scorer.add(path.name, read_flow(path), truths[number])
    if not scorer.by_pair:
        raise InputError(
            f"{submission} has no file such as {entry_name(truths.numbers[0])} that {reference} can score."
        )
    scorer.notes.insert(0, coverage_note(len(scorer.by_pair), len(truths.numbers)))
    return scorer


def coverage_note(scored: int, available: int) -> str:
    return f"Scored {scored} of the reference's {available} pairs locally. The paper's figures are over 90 pairs."


def fill_gaps(flow: np.ndarray) -> np.ndarray:
    """KITTI's rule for (H, W, 2) flow: a gap takes the lesser of its two ends; empty rows repeat their neighbours."""
    for _ in range(2):
        known = np.isfinite(flow[..., 0])
        columns = np.arange(flow.shape[1])
        left = np.maximum.accumulate(np.where(known, columns, 0), axis=1)
        right = np.minimum.accumulate(np.where(known, columns, columns[-1])[:, ::-1], axis=1)[:, ::-1]
        flow = np.fmin(*(np.take_along_axis(flow, side[..., None], axis=1) for side in (left, right))).swapaxes(0, 1)
    return np.nan_to_num(flow)


def _estimates(submission: str | Path) -> Iterator[tuple[int, Path]]:
    seen: dict[int, Path] = {}
    for path in list_files(submission):
        if path.suffix.lower() in FLOW_SUFFIXES and (number := pair_number(path)) is not None:
            if seen.setdefault(number, path) != path:
                raise InputError(f"Both {seen[number]} and {path} are estimates of pair {number}. Give just one.")
            yield number, path
