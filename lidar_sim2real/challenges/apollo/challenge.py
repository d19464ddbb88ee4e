"""The contest behind the `submit` and `score` verbs."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from lidar_sim2real.challenges.base import Challenge
from lidar_sim2real.outcome import Outcome


class Apollo(Challenge):
    """Detection and tracking from a 64-beam sensor on a car."""

    def submit(
        self,
        *,
        frames: str | Path,
        poses: str | Path | None = None,
        checkpoint: str | Path | Sequence[str | Path] | None = None,
        convention: str | Path | None = None,
        validation_set: str | Path | None = None,
        reference: str | Path | None = None,
        thorough: bool = False,
        columns: PositiveInt | None = None,
        topic: str | None = None,
        out: Path,
    ) -> Outcome:
        """Detect and track every frame, pack both uploads, and score them if there are labels.

        Args:
            frames: the scans, a folder or zip with a folder for each sequence, a folder of such zips, or ROS bags.
            poses: the sensor's poses, if they don't lie with the frames. Without any, they are estimated.
            checkpoint: a shipped name or a path, by default street. Several in a list are fused.
            convention: how boxes are named and drawn: a preset or a file. By default, the challenge's own.
            validation_set: or just validation=. Labelled frames, such as the training set, to fit the convention to.
            reference: labels to score against.
            thorough: fuse flipped and turned views of each frame, for slower and better detection.
            columns: values per point in .bin files, where their layout doesn't say.
            topic: which of a bag's point cloud topics to read, if it has several.
            out: the folder to write to.
        """
        from lidar_sim2real.challenges.apollo.entry import build_entry

        checkpoint = checkpoint or "street"
        return build_entry(
            frames, poses, checkpoint, convention, validation_set, reference, thorough, columns, topic, Path(out)
        )

    def score(self, *, submission: Path, reference: Path, out: Path) -> Outcome:
        """Score a result folder or its zip, or a folder that holds both."""
        from lidar_sim2real.challenges.apollo.entry import score_entry

        return score_entry(submission, reference, out)
