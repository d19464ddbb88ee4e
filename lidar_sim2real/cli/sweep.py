"""Sweeps: Hydra's sweeper chooses the runs, its launcher places them, and each is a process of its own.

A process each means that a crash costs one run only, and that distributed training can restart its own command.
"""

import hashlib
import json
import logging
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from lidar_sim2real import extras, progress, storage
from lidar_sim2real.cli import terminal
from lidar_sim2real.cli.grammar import Swept, interpolate, parse_with_hydra, to_hydra
from lidar_sim2real.cli.manual import shipped_names
from lidar_sim2real.cli.options import defaults_of, load_verb, resolve
from lidar_sim2real.cli.suggestions import UnknownNameError
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.tables import Cell, to_csv
from lidar_sim2real.settings import CONFIGS

MOST_SCORES_SHOWN = 5

_DIRECTIONS = ("maximize", "minimize")
_SWEEP_KEY = re.compile(rf"(hydra|sweeper|launcher|{'|'.join(_DIRECTIONS)})($|[./])")


def is_sweep(options: Mapping[str, Any]) -> bool:
    return any(_SWEEP_KEY.match(key) or isinstance(value, Swept) for key, value in options.items())


def first_run(options: Mapping[str, Any]) -> dict[str, Any]:
    """The verb's own options, each with its first value."""
    return {key: _first(value) for key, value in options.items() if not _SWEEP_KEY.match(key)}


def report_back(path: Path, **result: Any) -> None:
    storage.write_json(path, to_jsonable_python(result, fallback=float))  # NumPy's numbers, too


def run_sweep(verb: str, options: Mapping[str, Any]) -> int:
    """Run, print and write the table. The exit status is 1 if any run failed."""
    function = load_verb(verb)
    first = first_run(options)
    swept = {key: options[key] for key in first if isinstance(options[key], Swept)}
    fixed = {key: value for key, value in first.items() if key not in swept}
    try:
        resolve(function, first)
    except UnknownNameError:
        raise
    except InputError:
        pass  # one bad value costs only the runs that use it
    defaults = defaults_of(function)
    out = Path(str(interpolate(defaults | fixed, {})["out"]))
    direction = next((word for word in _DIRECTIONS if word in options), None)
    overrides = _hydra_overrides(options, direction)
    table = out / "sweep.csv"
    storage.check_replaceable(table)

    overrides += [f"+swept.option{index}={values.expression}" for index, values in enumerate(swept.values())]
    records = _fresh_folder(out / "hydra")
    job = _Job(verb, fixed, list(swept), out, records, options.get(direction or ""))
    try:
        _launch(job, [*overrides, f"hydra.sweep.dir={to_hydra(_escape(str(records.absolute())))}"])
    finally:
        runs = job.finished_runs()
        if runs:
            _summarise(runs, table, job.objective, direction)
    return int(any(run.error for run in runs))


@dataclass
class _Run:
    folder: str
    settings: dict[str, Any]
    scores: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str = ""

    def score(self, name: str | None) -> float:
        """By default the headline. NaN if there is none."""
        value = self.scores.get(name or next(iter(self.scores), ""))
        return math.nan if value is None else value

    @property
    def status(self) -> str:
        return "failed" if self.error else "done"


@dataclass(frozen=True)
class _Job:
    """What Hydra calls for each run, possibly on another machine."""

    verb: str
    fixed: dict[str, Any]
    swept_keys: list[str]
    out: Path
    records: Path
    objective: str | None

    def __call__(self, config: Any) -> float | None:
        from hydra.core.hydra_config import HydraConfig
        from omegaconf import OmegaConf

        hydra = HydraConfig.get()
        if hydra.runtime.choices["hydra/sweeper"] == "optuna" and self._objective_is_unknown():
            return None  # further trials would teach it nothing
        chosen: Any = OmegaConf.to_container(config.swept)
        settings = {key: chosen[f"option{index}"] for index, key in enumerate(self.swept_keys)}
        folder = self._folder(hydra.job.num, settings)
        record = self.records / str(hydra.job.num)
        options = yaml.safe_dump(self.fixed | settings | {"out": str(folder)})
        storage.write_atomic(record / "options.yaml", options.encode())
        storage.write_json(record / "run.json", {"folder": str(folder), "settings": settings})
        shown = " ".join(f"{key}={_short(value)}" for key, value in settings.items())
        progress.console().print(f"Run {hydra.job.num}: {shown}")

        parallel = hydra.runtime.choices["hydra/launcher"] != "basic"
        files = [f"--config={record / 'options.yaml'}", f"--result={record / 'result.json'}"]
        status = subprocess.call(
            [sys.executable, "-P", "-m", "lidar_sim2real", self.verb, *files],
            env=os.environ | ({"TERM": "dumb"} if parallel else {}),  # plain lines, as bars would overwrite each other
        )
        if status and not (record / "result.json").exists():
            cause = f"killed by signal {-status}" if status < 0 else f"crashed with exit status {status}"
            report_back(record / "result.json", error=cause)
        score = self._read(record).score(self.objective)
        return score if math.isfinite(score) else None

    def finished_runs(self) -> list[_Run]:
        records = sorted((path.parent for path in self.records.glob("*/run.json")), key=lambda path: int(path.name))
        return [self._read(record) for record in records]

    def _objective_is_unknown(self) -> bool:
        done = [run for run in self.finished_runs() if not run.error]
        return bool(done and self.objective) and not any(self.objective in run.scores for run in done)

    def _read(self, record: Path) -> _Run:
        result = record / "result.json"
        ending = json.loads(result.read_bytes()) if result.exists() else {"error": "did not finish"}
        return _Run(**json.loads((record / "run.json").read_bytes()), **ending)

    def _folder(self, number: int, settings: Mapping[str, Any]) -> Path:
        """The same for the same command, so that it resumes; another for any other. Shards of a job share one."""
        own = {key: value for key, value in settings.items() if key != "shard"}
        if not own and "shard" in settings:
            return self.out
        digest = hashlib.sha256(repr([self.verb, sorted((self.fixed | own | {"out": ""}).items())]).encode())
        words = [f"{key.rpartition('.')[2]}-{Path(_short(value)).name}" for key, value in own.items()]
        name = re.sub(r"[^\w.-]+", "-", "_".join(words if "shard" in settings else [f"{number:03d}", *words]))
        return self.out / f"{name[:60]}_{digest.hexdigest()[:6]}"


def _hydra_overrides(options: Mapping[str, Any], direction: str | None) -> list[str]:
    """`launcher=joblib` picks a file in configs/launcher, and `launcher.n_jobs=4` is `hydra.launcher.n_jobs=4`."""
    if all(word in options for word in _DIRECTIONS):
        raise InputError("Give either maximize= or minimize=, not both.")
    settings: dict[str, Any] = {}
    for key, value in options.items():
        if not _SWEEP_KEY.match(key) or key in _DIRECTIONS:
            continue
        group = key.removeprefix("hydra/")
        full_key = key if key.startswith("hydra") else f"hydra{'/' if '/' in key else '.'}{key}"
        if isinstance(value, Swept):
            raise InputError(f"{key} can't be swept. If its value holds a comma, put it in quotes: \"{key}='a,b'\"")
        if group in ("sweeper", "launcher") and value in shipped_names(group):
            plugin = value.partition("_")[0]
            extras.require(f"hydra_plugins.hydra_{plugin}_{group}", plugin, f"{group}={value}")
            settings[group] = value
        elif key in ("sweeper", "launcher"):
            raise UnknownNameError(key, str(value), shipped_names(key))
        elif full_key.startswith(("hydra.run.", "hydra.sweep.", "hydra.job.chdir")):
            raise InputError(f"{key} has no effect here: out= says where results go.")
        elif full_key.startswith("hydra.sweeper.params"):
            raise InputError("Give the values to sweep as options, or under 'sweep:' in a --config file.")
        else:
            settings[f"++{full_key}" if full_key.count(".") > 2 else full_key] = value  # deeper ones are open-ended
    if settings.get("sweeper") == "optuna" and not settings.setdefault("hydra.sweeper.direction", direction):
        raise InputError("Say which score Optuna should improve, with maximize=SCORE or minimize=SCORE.")
    return [f"{key}={to_hydra(_untyped(value))}" for key, value in settings.items()]


def _untyped(value: Any) -> Any:
    """Numbers as numbers, for settings that have no declared type to say so."""
    if isinstance(value, str) and re.fullmatch(r"[\w.+-]+", value, re.ASCII):
        return parse_with_hydra(value)
    return value


def _launch(job: _Job, overrides: list[str]) -> None:
    from hydra import initialize_config_dir
    from hydra.core.global_hydra import GlobalHydra

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the current run is stopped too
    logging.disable(logging.WARNING)  # the plugins' running commentary repeats ours
    try:
        with warnings.catch_warnings(action="ignore"), initialize_config_dir(str(CONFIGS), job.verb, "1.3"):
            hydra = GlobalHydra.instance().hydra
            assert hydra is not None
            hydra.multirun("sweep", job, overrides)
    except Exception as error:  # plugins raise errors of their own kinds, for a bad setting as for a lost job
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), repr(error))
        if "INTERVAL_SWEEP" in cause:
            cause = "an interval has no list of values to try. Use range(), or add sweeper=optuna."
        logs = f" (The launcher's logs are in {job.records}.)" if (job.records / ".submitit").exists() else ""
        raise InputError(f"The sweep stopped: {cause}{logs}") from error
    finally:
        signal.signal(signal.SIGTERM, before)
        logging.disable(logging.NOTSET)


def _summarise(runs: list[_Run], table: Path, objective: str | None, direction: str | None) -> None:
    names = list(dict.fromkeys(name for run in runs for name in run.scores))
    notes = list(dict.fromkeys(note for run in runs for note in run.notes if all(note in r.notes for r in runs)))
    if objective in names:
        names.sort(key=lambda name: name != objective)
        sign = -1 if direction == "maximize" else 1
        runs = sorted(runs, key=lambda run: sign * x if math.isfinite(x := run.score(objective)) else math.inf)
    elif objective and not all(run.error for run in runs):
        lack = f"These runs have no scores, so no {objective}. Most verbs need reference= for that."
        notes.append(str(UnknownNameError("score", objective, names)) if names else lack)

    def rows(scores: list[str], spelt: Callable[[Any], str]) -> list[list[Cell]]:
        return [
            [*map(spelt, run.settings.values()), *map(run.scores.get, scores), run.status, run.folder] for run in runs
        ]

    keys = list(runs[0].settings)
    shown = names[:MOST_SCORES_SHOWN]
    print(terminal.align([[*keys, *shown, "status", "folder"], *rows(shown, _short)]), end="\n\n")
    full = [[*row, run.error] for row, run in zip(rows(names, _as_text), runs, strict=True)]
    storage.write_atomic(table, to_csv([*keys, *names, "status", "folder", "error"], full))
    notes += [f"{Path(run.folder).name} failed: {run.error}" for run in runs if run.error]
    terminal.print_outcome(Outcome([table], notes=notes))


def _first(value: Any) -> Any:
    if not isinstance(value, Swept):
        return value
    sweep = parse_with_hydra(value.expression)
    choices = getattr(sweep, "list", None)
    return parse_with_hydra(to_hydra(choices[0])) if choices else getattr(sweep, "start", sweep)


def _fresh_folder(parent: Path) -> Path:
    """Hydra and its plugins overwrite whatever is in their way, so they get a folder that nobody has used."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def _escape(text: str) -> str:
    return text.replace("${", r"\${")


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
