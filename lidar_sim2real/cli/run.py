"""One run of a verb."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from lidar_sim2real import storage
from lidar_sim2real.cli.manual import PROGRAM
from lidar_sim2real.cli.options import load_verb, resolve
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.report import wandb_logging
from lidar_sim2real.report.tables import to_csv


def reports_results(verb: str) -> bool:
    """Of the processes that train together, only the first does."""
    return verb not in ("train", "submit") or is_main_process()


def to_yaml(arguments: Mapping[str, Any]) -> str:
    return yaml.dump(to_jsonable_python(arguments), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def run(verb: str, options: Mapping[str, Any], config_file: Path | None = None) -> Outcome:
    """`config_file` is where all of `options` came from, if they did."""
    function = load_verb(verb)
    arguments = resolve(function, options)
    keywords = {name: value for name, value in arguments.items() if name != "logger"}
    if not reports_results(verb):
        return function(**keywords)

    out = Path(arguments["out"])
    suffix = f"-shard-{arguments['shard']}" if arguments.get("shards", 1) > 1 else ""
    config, table = out / f"config{suffix}.yaml", out / f"scores{suffix}.csv"
    is_input = config_file is not None and config.exists() and config.samefile(config_file)
    storage.check_replaceable(table, *([] if is_input else [config]))
    text = f"# To run this again: {PROGRAM} {verb} --config {config.name}\n{to_yaml(arguments)}".encode()
    try:
        with wandb_logging.session(arguments["logger"], verb, to_jsonable_python(keywords), out):
            outcome = function(**keywords)
            wandb_logging.log_scores(outcome.scores)
    except KeyboardInterrupt:
        if out.is_dir() and not config.exists():  # an earlier run's config stays with its results
            storage.write_atomic(config, text)
        raise
    storage.remove(table)
    written = (
        [storage.write_atomic(table, to_csv(["score", "value"], outcome.scores.items()))] if outcome.scores else []
    )
    written += [] if is_input else [storage.write_atomic(config, text)]
    return replace(outcome, written=[*outcome.written, *written])


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        on_one_line = not any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=on_one_line)


_Dumper.add_representer(list, _Dumper.represent_list)
