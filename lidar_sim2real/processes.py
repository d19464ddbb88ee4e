"""This process among others: its cores, its rank, and its workers."""

import multiprocessing
import os
import threading

SWEEP_VARIABLE = "LIDAR_SIM2REAL_SWEEP"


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
