"""The report on a machine: its hardware, its libraries, and the result of each check."""

import logging
import platform
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from lidar_sim2real import storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import usable_cores
from lidar_sim2real.report.machine_checks import Failed, MachineChecks, Skipped

REPORT = "check.txt"
_LIBRARIES = re.compile(r"lidar.sim2real|torch|pytorch.lightning|numpy|numba|.*triton.*|spconv.*|cumm.*")
log = logging.getLogger(__name__)


class _Result(NamedTuple):
    name: str
    status: Literal["passed", "FAILED", "skipped"]
    finding: str
    trace: str = ""  # of an error that the check didn't expect


def check_machine(device: str | None, frames: int, steps: int, batch_size: int, seed: int, out: Path) -> Outcome:
    """Write the report. If a check failed, it is then raised as an `InputError`."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(f"PyTorch {torch.__version__} finds no CUDA device. Use device=cpu to check the CPU.")
    storage.check_replaceable(out / REPORT)
    chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    description = _describe(chosen)  # first, since some errors leave a GPU unable to answer
    checks = MachineChecks(chosen, frames, steps, batch_size, seed)
    results = [_run(name, check) for name, check in checks.by_name().items()]

    lines = [*description, "", *(f"{each.status:8} {each.name}: {each.finding}" for each in results)]
    traces = [f"\nIn {each.name}:\n{each.trace}" for each in results if each.trace]
    report = storage.write_atomic(out / REPORT, "\n".join([*lines, *traces, ""]).encode())
    failures = sum(each.status == "FAILED" for each in results)
    if failures:
        raise InputError(
            "\n".join([f"{failures} of {len(results)} checks failed. The report is {report}.", "", *lines])
        )
    return Outcome([report], checks.rates, lines)


def _run(name: str, check: Callable[[], str]) -> _Result:
    log.info(f"Checking {name}")
    try:
        return _Result(name, "passed", check())
    except Skipped as reason:
        return _Result(name, "skipped", str(reason))
    except Failed as reason:
        return _Result(name, "FAILED", str(reason))
    except Exception as error:  # a library may fail in any way, and the other checks must still run
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        return _Result(name, "FAILED", summary, traceback.format_exc())


def _describe(device: torch.device) -> list[str]:
    versions = {each.name: each.version for each in distributions() if _LIBRARIES.fullmatch(each.name or "")}
    return [
        f"Device: {_gpu(device) if device.type == 'cuda' else 'the CPU'}",
        f"CPU: {_processor()}, {usable_cores()} usable cores, {torch.backends.cpu.get_cpu_capability()}",
        f"System: {platform.platform()}, Python {platform.python_version()}",
        f"Libraries: {', '.join(f'{name} {version}' for name, version in sorted(versions.items()))}",
    ]


def _gpu(device: torch.device) -> str:
    gpu = torch.cuda.get_device_properties(device)
    return (
        f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, compute capability {gpu.major}.{gpu.minor}, "
        f"CUDA {torch.version.cuda}"
    )


def _processor() -> str:
    with suppress(OSError):  # on Linux, the platform module gives only the architecture
        if name := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.processor() or platform.machine()
