"""Spread a kernel that releases the GIL over threads: by default, as many as torch may use."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

MIN_PRODUCTS_PER_PART = 20_000_000  # below this, waking a thread costs more than it saves
_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)


@contextmanager
def kernel_threads(count: int) -> Iterator[None]:
    """Unlike torch's, these threads sleep between kernels, so they can share cores with a loader's workers."""
    token = _thread_count.set(count)
    try:
        yield
    finally:
        _thread_count.reset(token)


def run_in_parts(function: Callable[..., None], *arguments: Any, products: int, max_parts: int) -> None:
    """Call `function(*arguments, part, parts)` for every part. Parts must write to different places."""
    threads = _thread_count.get() or torch.get_num_threads()
    parts = max(1, min(max_parts, 3 * threads, products // MIN_PRODUCTS_PER_PART)) if threads > 1 else 1
    waiting = iter(range(parts))

    def work() -> None:
        for part in waiting:
            function(*arguments, part, parts)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, parts) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@cache
def use_one_thread_after_forks() -> None:
    """Once torch's OpenMP threads have run, a forked child that wants them waits for ever. With one, it never does."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One per process, since threads don't survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="sparse")
