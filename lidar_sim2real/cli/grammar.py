"""From `option=value` words to values, in Hydra's syntax but without its trouble with paths and names.

Hydra's grammar stumbles over spaces, commas, `=`, brackets and accents, and reads `007` as a number. So plain values
stay text here, until the type of the option that they are for is known.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lidar_sim2real.errors import InputError

_QUOTED = r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*\""""
_SWEEP_FUNCTION = re.compile(r"(choice|range|interval|tag|sort|shuffle|int|float|str)\(.*\)")
_ESCAPED = re.compile(r"\\([ ,=:()\[\]{}])" if os.name == "posix" else r"\\([ ,=])")


@dataclass(frozen=True)
class Swept:
    """Several values for one option."""

    expression: str  # in Hydra's grammar

    @classmethod
    def over(cls, values: Iterable[Any]) -> "Swept":
        return cls(f"choice({','.join(map(to_hydra, values))})")


class _TextLoader(yaml.SafeLoader):
    """Keeps a value as text unless its spelling survives: YAML would read the folder 2011_09_26 as a number."""

    def construct_plain(self, node: yaml.ScalarNode) -> Any:
        with suppress(ValueError):
            if json.dumps(value := json.loads(node.value)) == node.value:
                return value
        return node.value


for _kind in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _TextLoader.construct_plain)


def parse_words(words: Iterable[str], sweeping: bool) -> dict[str, Any]:
    """Values by dotted key."""
    options: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if key.startswith("~") and not equals:
            key, equals, text = key[1:], "=", "null"
        if not equals or not key:
            raise InputError(f"'{word}' is not of the form option=value. A value with spaces needs quotes around it.")
        if not text:
            raise InputError(f"{key}= has no value.")
        key = key.lstrip("+")
        options[key] = parse_sweep(text) if sweeping and key != "out" else _parse_value(text)
    return options


def parse_sweep(text: str) -> Any:
    if os.path.lexists(text):
        return _parse_value(text)
    if _SWEEP_FUNCTION.fullmatch(text):
        parse_with_hydra(text)
        return Swept(text)
    values = [_parse_value(item) for item in _split(text, r",(?! )")]  # "Doe, Jane" is one name
    return Swept.over(values) if len(values) > 1 else values[0]


def read_config(path: Path) -> dict[str, Any]:
    """Options from a YAML file. Those under `sweep:` each have a list of values, or an expression such as range(3)."""
    try:
        options = yaml.load(path.read_bytes(), _TextLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(options, dict) or not isinstance(swept := options.pop("sweep", {}), dict):
        raise InputError(f"{path} must hold lines of the form 'option: value'.")
    for key, values in swept.items():
        options[key] = Swept.over(values) if isinstance(values, list) else parse_sweep(str(values))
    return {str(key): value for key, value in options.items()}


def interpolate(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in references such as ${seed}, ${oc.env:HOME} and ${now:%H%M}."""
    pending = [
        key for key, value in options.items() if isinstance(value, str) and "${" in value and not os.path.lexists(value)
    ]
    if not pending:
        return dict(options)
    from hydra.core.utils import setup_globals
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    setup_globals()
    context = OmegaConf.create(flags={"allow_objects": True})
    try:
        for key, value in sorted({**defaults, **options}.items()):
            OmegaConf.update(context, key, value)
        return {**options, **{key: OmegaConf.select(context, key) for key in pending}}
    except OmegaConfBaseException as error:
        raise InputError(f"Can't fill in {', '.join(pending)}: {str(error).splitlines()[0]}") from error


def to_hydra(value: Any) -> str:
    """A value as Hydra's grammar must spell it to get it back unchanged."""
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, list):
        return f"[{','.join(map(to_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{to_hydra(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        value = QuotedString(value, Quote.single)
    if isinstance(value, QuotedString):
        return value.with_quotes()
    return "null" if value is None else str(value)


def parse_with_hydra(text: str) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_overrides([f"value={text}"])[0].value()
    except HydraException as error:
        raise InputError(f"Can't read {text}: {str(error).splitlines()[0]}") from error


def _parse_value(text: str) -> Any:
    if text == "null":
        return None
    if text.startswith("~/"):  # shells leave it as it is after a dotted key
        return str(Path(text).expanduser())
    if os.path.lexists(text):
        return text
    if text.startswith("[") and text.endswith("]"):
        return [_parse_value(item.strip()) for item in _split(text[1:-1], ",") if item.strip()]
    if re.fullmatch(_QUOTED, text) or re.fullmatch(r"\{.*:.*\}", text):
        return parse_with_hydra(text)
    return _ESCAPED.sub(r"\1", text)


def _split(text: str, separator: str) -> list[str]:
    """Split outside brackets, and outside quotes that open an item: the one in "O'Brien" is only a letter."""
    items, start, depth = [], 0, 0
    tokens = rf"(?<![^,\[{{: ])(?:{_QUOTED})|\\,|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<separator>{separator})"
    for token in re.finditer(tokens, text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "separator" and depth <= 0:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]
