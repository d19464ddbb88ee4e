"""A command as a Hydra application: Hydra composes the config, pydantic checks it, and a verb runs."""

import logging
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig

from lidar_sim2real import extras, runs, settings
from lidar_sim2real.cli import options, run, sweep, terminal, words
from lidar_sim2real.errors import InputError
from lidar_sim2real.settings.composition import explained_errors
from lidar_sim2real.settings.yaml_files import read_yaml

_IMPLIES_SWEEP = re.compile(r"[+~]*((hydra[./])?(sweeper|launcher)|maximize|minimize)[./=](?!null$)")


def execute(command: Namespace) -> int:
    try:
        with _config_folders(command.config_dir):
            if runs.leads(options.load_verb(command.verb)):
                terminal.show_messages()
            if command.job:
                return sweep.run_job(command.verb, command.job)
            return _compose_and_run(command)
    except BrokenPipeError:
        raise
    except terminal.EXPLAINED_ERRORS as error:
        raise InputError(terminal.describe_error(error)) from error


def _compose_and_run(command: Namespace) -> int:
    with explained_errors():
        loader, overrides, sweeping = _prepare(command)
        hydra = Hydra(command.verb, loader)
        if command.info or command.cfg in ("hydra", "all") or command.package:
            _show_hydras_view(hydra, loader.root, overrides, command, sweeping)
            return 0
        config = hydra.compose_config(loader.root, overrides, RunMode.MULTIRUN if sweeping else RunMode.RUN)
        if sweeping or config.hydra.mode == RunMode.MULTIRUN:
            if not command.cfg:
                return sweep.run_sweep(hydra, loader, config, overrides)
            config = hydra.compose_config(loader.root, sweep.first_run(overrides), RunMode.RUN)
        with options.as_current(config):
            arguments = options.arguments(command.verb, loader.options(config, overrides))
    if command.cfg:
        print(run.to_yaml(arguments), end="")
        return 0

    failures: list[Exception] = []

    def task(_: DictConfig) -> None:
        if config.hydra.job.chdir:
            arguments["out"] = Path.cwd()
        try:
            outcome = run.run(command.verb, arguments, None if command.words else command.config)
        except terminal.EXPLAINED_ERRORS as error:  # Hydra would print all the overrides before our one line
            failures.append(error)
            return
        if runs.leads(options.load_verb(command.verb)):
            terminal.print_outcome(outcome)

    loader.checked = config
    hydra.run(loader.root, task, overrides)
    if failures:
        raise failures[0]
    return 0


def _prepare(command: Namespace) -> tuple[options.VerbLoader, list[str], bool]:
    """The config loader, the overrides in Hydra's grammar, and whether they ask for a sweep."""
    stored = read_yaml(command.config) if command.config else {}
    given = stored | {key: text for _, key, text in map(words.split_word, command.words)}
    known = {"challenge": str(given["challenge"]).partition(",")[0]} if given.get("challenge") else {}
    if "." in known.get("challenge", ""):
        extras.find_users_package(known["challenge"].partition(".")[0])
    loader = options.VerbLoader(command.verb, command.config_name, known)
    fields = loader.fields_for({})
    every_word = [*(words.read_config(command.config, loader, fields) if command.config else ()), *command.words]
    sweeping = command.multirun or "sweep" in stored or any(map(_IMPLIES_SWEEP.match, every_word))
    overrides = [override for word in every_word for override in words.overrides(word, loader, fields, sweeping)]
    for word in overrides:
        if plugin := re.fullmatch(r"(sweeper|launcher)='?(optuna|joblib|submitit)\w*'?", word):
            extras.require(f"hydra_plugins.hydra_{plugin[2]}_{plugin[1]}", plugin[2], word.replace("'", ""))
    return loader, overrides, sweeping


def _show_hydras_view(hydra: Hydra, root: str | None, overrides: list[str], command: Namespace, sweeping: bool) -> None:
    overrides = sweep.first_run(overrides) if sweeping else overrides
    if not command.info:
        hydra.show_cfg(root, overrides, command.cfg or "job", command.package, command.resolve)
        return
    logger = logging.getLogger()  # Hydra prints through it
    handlers = logger.handlers[:]
    level = logger.level
    try:
        hydra.show_info(command.info, root, overrides)
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


@contextmanager
def _config_folders(folders: list[Path]) -> Iterator[None]:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder} is not a folder.")
    settings.config_folders[:0] = [folder.absolute() for folder in folders]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*Defaults list is missing `_self_`")
            yield
    finally:
        del settings.config_folders[: len(folders)]
