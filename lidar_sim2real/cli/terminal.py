"""What the user reads: results on standard output, progress and errors on standard error."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.tables import align
from lidar_sim2real.settings.schema import explain

EXPLAINED_ERRORS = (InputError, ValidationError, OSError, MemoryError)  # any other is a bug, and gets its traceback
MOST_FILES_LISTED = 12


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        progress.console().print(("Warning: " if warning else "") + record.getMessage(), style="yellow" * warning)


def show_messages() -> None:
    progress.show()
    logger = logging.getLogger("lidar_sim2real")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)


def print_outcome(outcome: Outcome) -> None:
    scores = outcome.summary or align(list(outcome.scores.items()))
    blocks = ["\n".join(outcome.alerts), scores, "\n".join(outcome.notes)]
    if outcome.written:
        blocks.append("Wrote:\n" + "\n".join(f"  {line}" for line in _describe_files(outcome.written)))
    print("\n\n".join(filter(None, blocks)))


def describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input."
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}{error.strerror}. Earlier results are intact: free some space and run the same command again."
    return f"{where}{error.strerror}."


def _describe_files(paths: Sequence[Path]) -> list[str]:
    """A folder's many files take one line."""
    counts = Counter(path.parent for path in paths)
    lines = [
        f"{path.parent}{os.sep} ({counts[path.parent]} files)"
        if counts[path.parent] > MOST_FILES_LISTED
        else f"{path}{os.sep if path.is_dir() else ''}"
        for path in paths
    ]
    return list(dict.fromkeys(lines))
