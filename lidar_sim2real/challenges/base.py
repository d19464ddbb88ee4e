"""What every benchmark provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from lidar_sim2real.outcome import Outcome


class Challenge(ABC):
    """A benchmark's entry and its score. `challenge=` takes a shipped name, or the dotted path of a subclass."""

    # Builds an entry. Its keyword parameters, such as `frames` and `out`, are the options of the `submit` verb:
    # their annotations check them, and the `Args:` of its docstring are their help.
    submit: Callable[..., Outcome]

    @abstractmethod
    def score(self, *, submission: Path, reference: Path, out: Path) -> Outcome:
        """Check an entry, and score it as the benchmark does."""
