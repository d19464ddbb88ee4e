"""One run of a verb from the command line: its config, its logger and its table of scores."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from lidar_sim2real import runs, storage
from lidar_sim2real.cli.manual import PROGRAM
from lidar_sim2real.cli.options import load_verb
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report import wandb_logging
from lidar_sim2real.report.tables import to_csv
from lidar_sim2real.settings.composition import EXPERIMENT


def to_yaml(arguments: Mapping[str, Any]) -> str:
    """The settings under the keys that set them, so an experiment's stand at the top level."""
    values = to_jsonable_python(arguments)
    experiment = values.pop(EXPERIMENT, None) or {}
    values = experiment | {key: value for key, value in values.items() if value is not None or key not in experiment}
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def run(verb: str, arguments: Mapping[str, Any], config_file: Path | None = None) -> Outcome:
    """`config_file` is where all of `arguments` came from, if they did."""
    function = load_verb(verb)
    keywords = {name: value for name, value in arguments.items() if name != "logger"}
    if not runs.leads(function):
        return function(**keywords)

    def work() -> Outcome:
        out = Path(arguments["out"])
        suffix = f"-shard-{arguments['shard']}" if arguments.get("shards", 1) > 1 else ""
        config = out / f"config{suffix}.yaml"
        unfinished = out / f"config-unfinished{suffix}.yaml"
        table = out / f"scores{suffix}.csv"
        is_input = config_file is not None and config.exists() and config.samefile(config_file)
        configs = [] if is_input else [config]
        text = f"# To run this again: {PROGRAM} {verb} --config FILE\n{to_yaml(arguments)}".encode()
        storage.check_replaceable(table, *configs)
        if not is_input:
            # Written first, so that a crash leaves it. An earlier run's config stays with its results until the end.
            storage.write_atomic(unfinished if config.exists() and config.read_bytes() != text else config, text)

        with wandb_logging.session(arguments["logger"], verb, to_jsonable_python(keywords), out):
            outcome = function(**keywords)
            wandb_logging.log_scores(outcome.scores)

        with storage.results(out, [path.name for path in (table, unfinished, *configs)]) as staged:
            if outcome.scores:
                (staged / table.name).write_bytes(to_csv(["score", "value"], outcome.scores.items()))
            if not is_input:
                (staged / config.name).write_bytes(text)
        return replace(outcome, written=[*outcome.written, *([table] if outcome.scores else []), *configs])

    return runs.perform(function, keywords, work)


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        on_one_line = not any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=on_one_line)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Hydra reads `1e3` as a number, where PyYAML doesn't."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="'" if data[:1].isdigit() else None)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)
