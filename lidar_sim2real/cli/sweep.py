"""Sweeps: Hydra's sweeper chooses the runs, its launcher places them, and each is a process of its own.

A process each means that a crash costs one run only, and that distributed training can restart its own command.
"""

import json
import logging
import math
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from pydantic_core import to_jsonable_python

from lidar_sim2real import progress, runs, storage
from lidar_sim2real.cli import options, run, terminal
from lidar_sim2real.cli.sweep_table import Run, short, summarise
from lidar_sim2real.cli.words import to_hydra
from lidar_sim2real.errors import InputError
from lidar_sim2real.processes import SWEEP_VARIABLE
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.settings import config_folders
from lidar_sim2real.settings.composition import Loader, explained_errors, references

# The files of a run's record.
_RUN = "run.json"
_OPTIONS = "options.json"
_RESULT = "result.json"


def first_run(overrides: list[str]) -> list[str]:
    """The overrides, each with its first value."""
    return [
        f"{each.get_key_element()}={_first_value(each)}" if each.is_sweep_override() else word
        for word, each in zip(overrides, _parsed(overrides), strict=True)
    ]


def run_sweep(hydra: Hydra, loader: options.VerbLoader, config: DictConfig, overrides: list[str]) -> int:
    """Run, print and write the table. The exit status is 1 if any run failed, or none has the score to optimise."""
    objectives = {word: str(config[word]) for word in options.DIRECTIONS if config.get(word)}
    if len(objectives) > 1:
        raise InputError("Give either maximize= or minimize=, not both.")
    if config.hydra.runtime.choices["hydra/sweeper"] == "optuna" and not objectives:
        raise InputError("Say which score Optuna should improve, with maximize=SCORE or minimize=SCORE.")
    show = config.get(options.SHOW) or []
    show = [str(name) for name in (show if OmegaConf.is_list(show) else [show])]
    params = OmegaConf.to_container(config.hydra.sweeper.get("params") or DictConfig({}))
    assert isinstance(params, dict)
    words = [*(f"{key!s}={value}" for key, value in params.items()), *overrides]
    latest = {each.get_key_element().lstrip("+"): each for each in _parsed(words)}
    swept = [key for key, each in latest.items() if each.is_sweep_override()]
    first = hydra.compose_config(loader.root, first_run(words), RunMode.RUN)
    with options.as_current(first):
        notes = _check_first_run(loader.verb, loader.options(first, words), swept)
        out, keys_in_out = _sweep_folder(first, swept)
    storage.check_replaceable(out / "sweep.csv")
    records = _fresh_folder(out / "hydra")
    job = _Job(loader, swept, keys_in_out, out, records, next(iter(objectives.values()), None), config_folders[:-1])
    try:
        _launch(hydra, job, [*overrides, f"hydra.sweep.dir={to_hydra(options.literal(records))}"])
    finally:
        finished = job.finished_runs()
        succeeded = bool(finished) and summarise(finished, [out, records], objectives, notes, show)
    return int(not succeeded)


def run_job(verb: str, record: Path) -> int:
    """One run of a sweep, in its own process. It reports back through its record."""
    leads = runs.leads(options.load_verb(verb))
    try:
        outcome = run.run(verb, options.arguments(verb, json.loads((record / _OPTIONS).read_bytes())))
    except terminal.EXPLAINED_ERRORS as error:
        if leads:
            storage.write_json(record / _RESULT, {"error": terminal.describe_error(error)})
        raise
    if leads:
        result = {"scores": outcome.scores, "notes": outcome.notes, "intervals": outcome.intervals}
        storage.write_json(record / _RESULT, to_jsonable_python(result, fallback=float))  # NumPy's numbers, too
    return 0


@dataclass(frozen=True)
class _Job:
    """What Hydra calls for each run, possibly on another machine."""

    loader: options.VerbLoader
    swept_keys: list[str]
    keys_in_out: list[str]  # the swept keys that `out` refers to, as in out=runs/${seed}
    out: Path
    records: Path
    objective: str | None
    config_folders: list[Path]

    def __call__(self, config: DictConfig) -> float | None:
        hydra = HydraConfig.get()
        if hydra.runtime.choices["hydra/sweeper"] == "optuna" and self._objective_is_unknown():
            return None  # further trials would teach it nothing
        given = {each.get_key_element().lstrip("+"): each.value() for each in _parsed(list(hydra.overrides.task))}
        settings = {key: given[key] for key in self.swept_keys}
        with explained_errors():
            values = self.loader.options(config, list(hydra.overrides.task))
        folder = self._folder(hydra.job.num, settings, values)
        record = self.records / str(hydra.job.num)
        storage.write_json(record / _OPTIONS, values | {"out": str(folder)})
        storage.write_json(record / _RUN, {"folder": str(folder), "settings": settings})
        shown = " ".join(f"{key}={short(value)}" for key, value in settings.items())
        progress.console().print(f"Run {hydra.job.num}: {shown}")

        status = self._start(record, in_parallel=hydra.runtime.choices["hydra/launcher"] != "basic")
        if status and not (record / _RESULT).exists():
            cause = f"killed by signal {-status}" if status < 0 else f"crashed with exit status {status}"
            storage.write_json(record / _RESULT, {"error": cause})
        score = _read(record).score(self.objective)
        return score if math.isfinite(score) else None

    def finished_runs(self) -> list[Run]:
        records = sorted((path.parent for path in self.records.glob(f"*/{_RUN}")), key=lambda path: int(path.name))
        return list(map(_read, records))

    def _start(self, record: Path, in_parallel: bool) -> int:
        flags = [f"--job={record}", *(f"--config-dir={folder}" for folder in self.config_folders)]
        plain_lines = {"TERM": "dumb"} if in_parallel else {}  # bars would overwrite each other
        command = [sys.executable, "-P", "-m", "lidar_sim2real", self.loader.verb, *flags]
        with subprocess.Popen(command, env=os.environ | {SWEEP_VARIABLE: "1"} | plain_lines) as process:
            try:
                return process.wait()
            finally:
                process.terminate()  # if the sweep is stopped, the run gets to save its state
                process.wait()

    def _objective_is_unknown(self) -> bool:
        done = [each for each in self.finished_runs() if not each.error]
        return bool(done and self.objective) and not any(self.objective in each.scores for each in done)

    def _folder(self, number: int, settings: Mapping[str, Any], values: Mapping[str, Any]) -> Path:
        """The same for the same settings, so that it resumes; another for any other. Shards of a job share one."""
        parent = Path(values["out"]) if self.keys_in_out else self.out
        own = {key: value for key, value in settings.items() if key not in ("shard", *self.keys_in_out)}
        if settings and not own:
            return parent
        key = reuse_key(self.loader.verb, json.dumps({**values, "out": None, "shard": None}, sort_keys=True))
        words = [f"{name.rpartition('.')[2]}-{Path(short(value)).name}" for name, value in own.items()]
        name = re.sub(r"[^\w.-]+", "-", "_".join(words if "shard" in settings else [f"{number:03d}", *words]))
        return parent / f"{name[:60]}_{key[:6]}"


def _check_first_run(verb: str, values: Mapping[str, Any], swept: list[str]) -> list[str]:
    """Refuse a mistyped option before any run. One bad value costs only the runs that use it. Gives notes."""
    try:
        options.arguments(verb, values)
    except InputError as error:
        if "There is no option" in str(error):
            raise
    if "seed" in swept and "seed" not in options.parameters(verb, values):
        note = f"{verb} draws nothing at random here, so the seed changes nothing and its runs are the same."
        progress.console().print(note)
        return [note]
    return []


def _sweep_folder(first: DictConfig, swept: list[str]) -> tuple[Path, list[str]]:
    """The folder of the table, and the swept keys that `out` refers to. With any, it is the part before them."""
    if options.as_written(first.hydra.sweep, "dir") != "${out}":
        return Path(first.hydra.sweep.dir), []
    template = Path(options.as_written(first, "out")).parts
    varying = [[key for key in swept if key in references(part)] for part in template]
    depth = next((len(template) - index for index, keys in enumerate(varying) if keys), 0)
    folder = Path(first.out).parents[depth - 1] if depth else Path(first.out)
    return folder, [key for keys in varying for key in keys]


def _launch(hydra: Hydra, job: _Job, overrides: list[str]) -> None:
    logging.disable(logging.WARNING)  # the plugins' running commentary repeats ours
    try:
        with warnings.catch_warnings(action="ignore"):
            hydra.multirun(job.loader.root, job, overrides)
    except Exception as error:  # plugins raise errors of their own kinds, for a bad setting as for a lost job
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), repr(error))
        if "INTERVAL_SWEEP" in cause:
            cause = "an interval has no list of values to try. Use range(), or add sweeper=optuna."
        logs = f" (The launcher's logs are in {job.records}.)" if (job.records / ".submitit").exists() else ""
        raise InputError(f"The sweep stopped: {cause}{logs}") from error
    finally:
        logging.disable(logging.NOTSET)


def _read(record: Path) -> Run:
    result = record / _RESULT
    ending = json.loads(result.read_bytes()) if result.exists() else {"error": "did not finish"}
    return Run(**json.loads((record / _RUN).read_bytes()), **ending)


def _parsed(overrides: list[str]) -> list[Override]:
    return OverridesParser.create(Loader(None, lambda _: {})).parse_overrides(overrides)  # glob() lists a group


def _first_value(override: Override) -> str:
    if override.is_interval_sweep():
        return str(override.value().start)  # type: ignore[union-attr]
    return next(iter(override.sweep_string_iterator()))


def _fresh_folder(parent: Path) -> Path:
    """Hydra and its plugins overwrite whatever is in their way, so they get a folder that nobody has used."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent)).absolute()
