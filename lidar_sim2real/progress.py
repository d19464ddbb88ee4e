"""Progress of long work: bars on a terminal, plain lines when piped, and nothing until `show()` is called."""

import os
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")

FIRST_LINE_AFTER_S = 2.0
MOST_SECONDS_BETWEEN_LINES = 30.0
_shown_by_pid: int | None = None  # a pid, so that forked workers stay silent


def show(enabled: bool = True) -> None:
    """Turn progress on standard error on or off for this process."""
    global _shown_by_pid
    _shown_by_pid = os.getpid() if enabled else None


@cache
def console() -> "Console":
    """Standard error. What is printed through it appears above the bars, and is never read as markup."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    """A line on why the user is waiting."""
    if _shown_by_pid == os.getpid():
        console().print(message)


def track(iterable: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(iterable, Sized):
        total = len(iterable)
    with task(description, total) as current:
        for item in iterable:
            yield item
            current.advance()


@contextmanager
def task(description: str, total: int | None = None, completed: int = 0) -> Iterator["Task"]:
    """For work that is not one loop. `completed` is where resumed work starts."""
    kind = Task if _shown_by_pid != os.getpid() else _Bar if console().is_interactive else _Lines
    current = kind(description, total, completed)
    try:
        yield current
    finally:
        current.close()


class Task:
    def __init__(self, description: str, total: int | None, completed: int) -> None:
        self.description, self.total, self.completed = description, total, completed

    def advance(self, steps: int = 1, note: str = "") -> None:
        """`note` stands beside the count: a loss, for example."""
        self.completed += steps

    def close(self) -> None:
        pass


class _Lines(Task):
    def __init__(self, description: str, total: int | None, completed: int) -> None:
        super().__init__(description, total, completed)
        self.started = time.monotonic()
        self.next_line_s = FIRST_LINE_AFTER_S
        self.first_step: tuple[int, float] | None = None  # it includes start-up, so the pace is taken from its end

    def advance(self, steps: int = 1, note: str = "") -> None:
        super().advance(steps)
        elapsed_s = time.monotonic() - self.started
        self.first_step = first_count, first_s = self.first_step or (self.completed, elapsed_s)
        last = self.completed == self.total and elapsed_s >= FIRST_LINE_AFTER_S
        if elapsed_s < self.next_line_s and not last:
            return
        self.next_line_s = elapsed_s + min(elapsed_s, MOST_SECONDS_BETWEEN_LINES)
        parts = [f"{self.description}: {self.completed}" + (f"/{self.total}" if self.total else "")]
        if last:
            parts.append(f"done in {timedelta(seconds=round(elapsed_s))}")
        elif self.total and self.completed > first_count:
            left_s = (elapsed_s - first_s) / (self.completed - first_count) * max(self.total - self.completed, 0)
            parts.append(f"{timedelta(seconds=round(left_s))} left")
        console().print(", ".join(filter(None, [*parts, note])))


class _Bar(Task):
    def __init__(self, description: str, total: int | None, completed: int) -> None:
        super().__init__(description, total, completed)
        self.id = _bars().add_task(description, total=total, completed=completed, note="")
        _bars().start()

    def advance(self, steps: int = 1, note: str = "") -> None:
        super().advance(steps)
        _bars().update(self.id, completed=self.completed, note=note)

    def close(self) -> None:
        _bars().remove_task(self.id)
        if not _bars().tasks:
            _bars().stop()


@cache
def _bars() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[note]}", markup=False),
        console=console(),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
