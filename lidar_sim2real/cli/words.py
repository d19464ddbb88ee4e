"""From the words of a command, or of a `--config` file, to Hydra's overrides.

Hydra's grammar stumbles over spaces, commas, `=`, brackets and accents, and reads `007` as a number. So the values of
options that take text are quoted here, and users need only the shell's own quotes.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lidar_sim2real.challenges import VALIDATION_SET
from lidar_sim2real.errors import InputError
from lidar_sim2real.settings import schema
from lidar_sim2real.settings.composition import EXPERIMENT, Loader
from lidar_sim2real.settings.yaml_files import read_yaml

_QUOTED = r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*\""""
_HYDRA_VALUE = re.compile(rf"null|{_QUOTED}|\{{.*:.*\}}|(choice|range|interval|glob|tag|sort|shuffle|str)\(.*\)")
_ESCAPED = re.compile(r"\\([ ,=:()\[\]{}])" if os.name == "posix" else r"\\([ ,=])")
_FOLDER_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")


def split_word(word: str) -> tuple[str, str, str | None]:
    """The prefix (`+`, `++`, `~` or none), the key and the value of `+key=value`."""
    left, equals, text = word.partition("=")
    key = left.lstrip("+~")
    prefix = left.removesuffix(key)
    if not key or not (equals or prefix == "~"):
        raise InputError(f"'{word}' is not of the form option=value. A value with spaces needs quotes around it.")
    if equals and not text:
        raise InputError(f"{key}= has no value.")
    return prefix, key, text if equals else None


def overrides(word: str, loader: Loader, fields: schema.Fields, sweeping: bool) -> list[str]:
    """What one word is in Hydra's grammar."""
    prefix, key, text = split_word(word)
    key = key.removeprefix(f"{EXPERIMENT}.")  # its settings stand at the top level
    key = re.sub(r"^hydra/(launcher|sweeper)$", r"\1", key)
    key = re.sub(r"^(launcher|sweeper)([./])", r"hydra\2\1\2", key)
    if text is None:
        return [prefix + key]
    if key == "validation" and VALIDATION_SET in fields and not text.startswith(("{", "${")):
        key = VALIDATION_SET
    if key.count(".") > 2 and key.startswith("hydra."):
        prefix = "++"  # the plugins' deeper settings are open-ended
    if key in _FOLDER_KEYS and not sweeping:
        for name, group in loader.groups.items():  # a folder is named after the choice, not after all its values
            text = text.replace(f"${{{name}}}", f"${{hydra:runtime.choices.{group}}}")
    is_text = key in (*_FOLDER_KEYS, *loader.groups) or schema.takes_text(schema.type_at(fields, key.split(".")))
    if is_text or not _parses(text):
        is_swept = sweeping and key not in _FOLDER_KEYS and not os.path.lexists(text)
        items = _split(text, r",(?! )") if is_swept else [text]
        text = ",".join(map(_as_text, items))  # "Doe, Jane" is one name
    # Of out= and Hydra's own folder settings, the last one wins.
    return [f"{prefix}{key}={text}", *(f"{folder}=${{out}}" for folder in _FOLDER_KEYS[1:] if key == "out")]


def read_config(path: Path, loader: Loader, fields: schema.Fields) -> list[str]:
    """The words that a YAML file of options stands for. Those under `sweep:` have lists, or expressions."""
    values = read_yaml(path)
    texts = read_yaml(path, as_text=True)
    if isinstance(values.get(EXPERIMENT), dict):
        values = values.pop(EXPERIMENT) | {key: value for key, value in values.items() if value is not None}
    elif EXPERIMENT in values and values[EXPERIMENT] is None:
        del values[EXPERIMENT]
    if not isinstance(swept := values.pop("sweep", {}), dict):
        raise InputError(f"In {path}, sweep must hold lines of the form 'option: [values]'.")
    is_whole_run = "task" in values
    words = [f"{EXPERIMENT}=null"] if is_whole_run else []
    for key, value in values.items():
        is_text = schema.takes_text(schema.type_at(fields, str(key).split("."))) and isinstance(value, int | float)
        words += _words_for(str(key), texts.get(key, value) if is_text else value, loader, fields, is_whole_run)
    for key, choices in swept.items():
        is_text = schema.takes_text(schema.type_at(fields, key.split(".")))
        if isinstance(choices, list):
            choices = f"choice({','.join(map(to_hydra, texts['sweep'][key] if is_text else choices))})"
        words.append(f"{key}={choices}")
    return words


def to_hydra(value: Any) -> str:
    """A value as Hydra's grammar must spell it to get it back unchanged."""
    if isinstance(value, list):
        return f"[{','.join(map(to_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{to_hydra(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)


def _words_for(key: str, value: Any, loader: Loader, fields: schema.Fields, is_whole_run: bool) -> Iterator[str]:
    """Values for a whole config group replace it, and any others are changes to it."""
    preset = schema.preset_of(schema.type_at(fields, key.split(".")))
    if not isinstance(value, Mapping):
        yield f"{key}={to_hydra(value)}"
    elif key in loader.groups and (is_whole_run or (preset and preset.is_complete(dict(value)))):
        yield f"{key}={loader.option(key, value)}"
    elif key == "hydra" or key.startswith("hydra.") or any(group.startswith(f"{key}.") for group in loader.groups):
        for name, item in value.items():
            yield from _words_for(f"{key}.{name}", item, loader, fields, is_whole_run)
    elif value:
        yield f"{key}={to_hydra(value)}"


def _parses(text: str) -> bool:
    try:
        OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return False
    return True


def _as_text(text: str) -> str:
    if text.startswith("~/"):  # shells leave it as it is after a dotted key
        text = str(Path(text).expanduser())
    if text != "null" and os.path.lexists(text):
        return to_hydra(text.replace("${", r"\${"))
    if _HYDRA_VALUE.fullmatch(text):
        return text
    if text.startswith("[") and text.endswith("]"):
        return f"[{','.join(_as_text(item.strip()) for item in _split(text[1:-1], ',') if item.strip())}]"
    return to_hydra(_ESCAPED.sub(r"\1", text))


def _split(text: str, separator: str) -> list[str]:
    """Split outside brackets, and outside quotes that open an item: the one in "O'Brien" is only a letter."""
    items = []
    start = depth = 0
    tokens = rf"(?<![^,\[{{(: ])(?:{_QUOTED})|\\,|(?P<open>[\[{{(])|(?P<close>[\]}})])|(?P<separator>{separator})"
    for token in re.finditer(tokens, text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "separator" and depth <= 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]
