"""This process among others: its cores, its rank, and its workers."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from operator import length_hint
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

SWEEP_VARIABLE = "LIDAR_SIM2REAL_SWEEP"
_FORKS = sys.platform == "linux"
_MOST_THREADS = 4  # more would only queue for the interpreter's lock

_worker_function: Callable[[Any], Any]


class unlocked_cached_property(cached_property[Result]):
    """Before Python 3.12, all instances share the lock of a `cached_property`, so their threads take turns."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_main_process() -> bool:
    """False on the further ranks of distributed training, which start the same command again."""
    return all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))


def is_sweep_run() -> bool:
    """Whether this run's scores go into a sweep's table, where they are compared and optimised."""
    return SWEEP_VARIABLE in os.environ


def exit_with_parent() -> None:
    """A worker's initializer. A parent that is killed can't stop its workers, so each watches for that itself."""
    parent = multiprocessing.parent_process()
    assert parent, "only a worker has a parent to watch"

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """As `map`, a few items ahead of the caller. For work that is mostly in NumPy, OpenCV, kernels or files."""
    threads = min(usable_cores(), _MOST_THREADS)
    return _map_ahead(ThreadPoolExecutor(threads), function, items, 2 * threads)


def map_in_processes(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """As `map`, in worker processes. `function` must not use torch, whose threads don't survive a fork.

    On Linux the workers are forked, so they inherit `function` and the kernels compiled so far. Call it once
    beforehand, or on a first run each worker compiles its kernels. Elsewhere a worker starts by running the user's
    script again, so there are none unless `workers` says so.
    """
    count = length_hint(items, sys.maxsize)
    if workers is None:
        cores = usable_cores() if _FORKS else 1
        workers = count if count < 2 * cores else cores  # so that three items share two cores evenly
    workers = min(workers, count)
    if workers < 2 or multiprocessing.current_process().daemon:  # a daemon may have no children
        return map(function, items)
    context = multiprocessing.get_context("fork" if _FORKS else None)
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker, initargs=(function,))
    return _map_ahead(pool, _call_in_worker, items, 4 * workers)


def start_in_background(job: Callable[[], None]) -> None:
    """For work that only saves time: it is left undone without a second core to fork to, and ends with this process."""
    if _FORKS and usable_cores() > 1 and not multiprocessing.current_process().daemon:
        multiprocessing.get_context("fork").Process(target=_run_in_background, args=(job,), daemon=True).start()


def _run_in_background(job: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C reaches it too, and needs no traceback from it
    exit_with_parent()
    job()


def _map_ahead(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Generator[Result, None, None]:
    """`Executor.map` would take all the items at once, and pile up the results that a slow caller hasn't taken."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    # At the fork, the thread that draws the progress bars may have held the lock of the parent's stream.
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    exit_with_parent()


def _call_in_worker(item: Any) -> Any:
    return _worker_function(item)
