"""Help, read from the verbs' source code: importing them would take seconds."""

import ast
import re
import shutil
import textwrap
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name

from lidar_sim2real import VERBS
from lidar_sim2real.challenges import SHIPPED

PROGRAM = "lidar-sim2real"

_PACKAGE = Path(__file__).parents[1]
_COMMON = {
    "logger=csv": "csv keeps everything on this machine. wandb also logs to Weights & Biases.",
    "--cfg": "show every setting, as it would be used, and stop. Any of them can be set by its dotted key.",
    "--config FILE": "take options from a YAML file, such as the config.yaml of an earlier run.",
    "--config-dir FOLDER": "add your own presets and experiments. --config-name and --info are Hydra's too.",
    "-m, --multirun": "run every combination of comma-separated values.",
    "maximize=, minimize=": "the score that ranks a sweep's runs, and that Optuna optimises.",
    "show=[A,B]": "the scores that a sweep's table shows, with their intervals.",
    "sweeper=optuna": "search instead of trying every combination: sweeper.n_trials=20",
    "launcher=": "run a sweep in parallel: joblib, submitit_local or submitit_slurm.",
}
_TRAINING_SETTINGS = {
    "steps=2000": "how long to train.",
    "batch_size=4": "frames in a step, on each device.",
    "learning_rate=0.002": "the peak learning rate.",
    "start_from=lumpi": "a checkpoint to fine-tune.",
    "model=second": "the network. model.depth=2 changes one of its settings.",
    "optimizer=adamw": "the optimiser, by default muon.",
    "simulation.site=street": "the simulated places. simulation.site.clutter=2 changes one of their settings.",
    "simulation.sensor=ouster": "the simulated sensor: a preset or a file.",
    "trainer.devices=2": "any argument of Lightning's Trainer.",
}
COMMON_SETTINGS = {  # those below the options that are changed most, each with an example of a value
    "train": _TRAINING_SETTINGS,
    "submit": _TRAINING_SETTINGS,
    "simulate": {
        "site.clutter=2": "how much scenery there is.",
        "site.mix.bus=20": "how common each kind of road user is.",
        "site.people_per_km=[20,90]": "the range of pedestrian densities, from which each scene draws one.",
    },
}


@dataclass(frozen=True)
class Option:
    name: str
    default: str | None  # as it would be typed; None if the option is required
    choices: list[str]
    help: str


@dataclass(frozen=True)
class VerbPage:
    summary: str
    details: str
    options: list[Option]
    examples: list[str]


def read_verb(verb: str) -> VerbPage:
    return _read_function(_PACKAGE / "verbs" / f"{verb}.py", verb)


def read_challenge(name: str) -> list[Option]:
    """The options that a shipped challenge adds to `submit`."""
    page = _read_function(_PACKAGE / "challenges" / SHIPPED[name].partition(".")[0] / "challenge.py", "submit")
    return [option for option in page.options if option.name not in ("self", "out")]


def _read_function(path: Path, name: str) -> VerbPage:
    nodes = ast.walk(ast.parse(path.read_bytes()))
    function = next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name)
    introduction, *parts = re.split(r"^([A-Z]\w+):\n", ast.get_docstring(function) or "", flags=re.MULTILINE)
    sections = {title: textwrap.dedent(body) for title, body in zip(parts[::2], parts[1::2], strict=True)}
    helps = dict(re.findall(r"^(\w+): (.*(?:\n .*)*)", sections.get("Args", ""), flags=re.MULTILINE))
    signature = function.args
    defaults = [None] * (len(signature.args) - len(signature.defaults)) + signature.defaults + signature.kw_defaults
    options = [
        Option(argument.arg, _as_typed(default) if default else None, _choices(argument), helps.get(argument.arg, ""))
        for argument, default in zip(signature.args + signature.kwonlyargs, defaults, strict=True)
    ]
    summary, _, details = introduction.partition("\n\n")
    return VerbPage(summary.strip(), details.strip(), options, sections.get("Examples", "").strip().splitlines())


def overview() -> str:
    return "\n\n".join(
        [
            "Train LiDAR detection, tracking and optical flow on simulated data, and submit to their benchmarks.",
            f"Usage: {PROGRAM} VERB [option=value ...]",
            "Verbs:\n" + _columns({verb: read_verb(verb).summary for verb in VERBS}),
            "Every verb also takes:\n" + _columns(_COMMON),
            f"Try the demo with '{PROGRAM} submit', and see a verb's options with '{PROGRAM} VERB --help'.",
        ]
    )


def verb_help(verb: str) -> str:
    page = read_verb(verb)
    sections = {"Options, with their defaults": _rows([_with_default_value(each, verb) for each in page.options])}
    if verb == "submit":
        sections |= {f"With challenge={name}": _rows(read_challenge(name)) for name in SHIPPED}
    if verb in COMMON_SETTINGS:
        whose = " of challenge=lumpi's training" if verb == "submit" else ""
        sections[f"Common settings{whose}, with example values (--cfg shows the defaults)"] = COMMON_SETTINGS[verb]
    sections["As with every verb"] = _COMMON
    return "\n\n".join(
        [
            *(textwrap.fill(text, _width()) for text in (page.summary, *page.details.split("\n\n")) if text),
            f"Usage: {PROGRAM} {verb} [option=value ...]",
            *(f"{title}:\n{_columns(rows)}" for title, rows in sections.items()),
            "Examples:\n" + textwrap.indent("\n".join(page.examples), "  "),
        ]
    )


def _with_default_value(option: Option, verb: str) -> Option:
    """A default that the signature takes from the verb's `DEFAULTS` can only be had by importing it."""
    if not (option.default or "").startswith("DEFAULTS."):
        return option
    return replace(option, default=str(resolve_name(f"lidar_sim2real.verbs.{verb}:{option.default}")))


def _rows(options: list[Option]) -> dict[str, str]:
    rows = {}
    for option in options:
        required = " Required." if option.default is None else ""
        choices = f" Choices: {', '.join(option.choices)}." if option.choices else ""
        rows[f"{option.name}={option.default or ''}"] = option.help + required + choices
    return rows


def shipped_names(group: str) -> list[str]:
    return sorted(path.stem for path in Path(str(files("lidar_sim2real.configs")), group).glob("*.yaml"))


def _choices(argument: ast.arg) -> list[str]:
    for node in ast.walk(argument):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Literal":
            return [str(item.value) for item in ast.walk(node.slice) if isinstance(item, ast.Constant)]
    types = {node.id for node in ast.walk(argument) if isinstance(node, ast.Name)}
    return shipped_names(argument.arg) if types - {"str", "Path"} else []  # a plain path has no presets


def _as_typed(default: ast.expr) -> str:
    if isinstance(default, ast.Tuple | ast.List):
        return f"[{','.join(map(_as_typed, default.elts))}]"
    if not isinstance(default, ast.Constant):
        return ast.unparse(default)
    if isinstance(default.value, bool):
        return str(default.value).lower()
    return "" if default.value is None else str(default.value)


def _width() -> int:
    return min(max(shutil.get_terminal_size((120, 24)).columns, 70), 120)


def _columns(rows: dict[str, str]) -> str:
    indent = max(map(len, rows), default=0) + 4
    return "\n".join(
        textwrap.fill(
            " ".join(text.split()), _width(), initial_indent=f"  {name}".ljust(indent), subsequent_indent=" " * indent
        )
        or f"  {name}"
        for name, text in rows.items()
    )
