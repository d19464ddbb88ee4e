"""KITTI Flow 2015 behind the `submit` and `score` verbs. The work is imported late, which keeps `--help` quick."""

from pathlib import Path

from lidar_sim2real.challenges.base import Challenge
from lidar_sim2real.outcome import Outcome


class KittiFlow(Challenge):
    def submit(
        self,
        *,
        frames: str | Path,
        checkpoint: str | Path | None = None,
        detector: str | Path | None = None,
        reference: str | Path | None = None,
        mapping: str | Path | None = None,
        calib: str | Path | None = None,
        grid_only: bool = False,
        columns: int | None = None,
        out: Path,
    ) -> Outcome:
        """A local evaluation: estimate every Flow 2015 training pair whose scans are at hand, and score it if possible.

        The zip can't be uploaded, since the scans of the 200 test pairs that KITTI's server wants aren't published.

        Args:
            frames: KITTI's raw drives, or scans named like the benchmark's images.
            checkpoint: flow (the default), geometry (no network), or the path of a checkpoint.
            detector: the checkpoint that finds vehicles, or none. By default street, but none with geometry.
            reference: Flow 2015's training folder, to score against.
            mapping: Flow 2015's train_mapping.txt, if it doesn't lie with the frames or the reference.
            calib: the calibration, if it doesn't lie with the frames.
            grid_only: use only the paper's 64 × 384 grid of each scan.
            columns: float32 values a point in .bin files, where their length or folder doesn't tell.
            out: the folder to write to.
        """
        from lidar_sim2real.challenges.kitti_flow.entry import write_entry
        from lidar_sim2real.challenges.kitti_flow.rules import benchmark_pairs
        from lidar_sim2real.flow.estimator import FlowEstimator
        from lidar_sim2real.flow.files import PairFiles
        from lidar_sim2real.formats.clouds import FrameFile
        from lidar_sim2real.formats.flow_folders import TruthFolder, find_mapping

        pairs = benchmark_pairs(frames, Path(mapping) if mapping else find_mapping(frames, reference or frames))
        scans = [(FrameFile(first, columns), FrameFile(second, columns)) for first, second in pairs.values()]
        files = PairFiles(scans, calib, grid_only=grid_only)
        truths = TruthFolder(reference) if reference else None
        return write_entry(FlowEstimator.load(checkpoint or "flow", detector), list(pairs), files, truths, out)

    def score(self, *, submission: Path, reference: Path, out: Path) -> Outcome:
        """Score a zip or folder against KITTI's training folder, or one flow file against another."""
        from lidar_sim2real import storage
        from lidar_sim2real.challenges.kitti_flow.report import SCORE_FILES, write_scores
        from lidar_sim2real.challenges.kitti_flow.score import score_entry

        scorer = score_entry(submission, reference)
        with storage.results(out, SCORE_FILES) as staged:
            write_scores(staged, scorer, scorer.notes)
        return Outcome([out / name for name in SCORE_FILES], scorer.scores(), scorer.notes)
