"""The `lidar-sim2real` command. Imports wait until they are needed, so that help comes at once."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from lidar_sim2real import VERBS
from lidar_sim2real.cli import manual
from lidar_sim2real.errors import InputError, unknown_name

INTERRUPTED = 128 + signal.SIGINT
TERMINATED = 128 + signal.SIGTERM
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def program() -> NoReturn:
    """The command as a process of its own."""
    # Importing and compiling make millions of lasting objects, which the collector would search again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(words: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    earlier_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _dispatch(_parse(sys.argv[1:] if words is None else words))
        sys.stdout.flush()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != TERMINATED:
            raise
        print("Stopped before the end. Run the same command to carry on.", file=sys.stderr)
        return TERMINATED if isinstance(stop, SystemExit) else INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    return status


def _terminate(*_: Any) -> NoReturn:
    """Unwind as after Ctrl-C, so that workers are stopped and unfinished files removed."""
    raise SystemExit(TERMINATED)


def _dispatch(command: argparse.Namespace) -> int:
    if command.version:
        from importlib.metadata import version

        print(manual.PROGRAM, version(manual.PROGRAM))
    elif command.verb is None:
        print(manual.overview())
    elif command.help:
        print(manual.verb_help(command.verb))
    else:
        from lidar_sim2real.cli.application import execute

        return execute(command)
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Hydra's own flags, and --config."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"))
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-i", "--info", choices=_INFO)
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path", type=Path, action="append", default=[])
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--job", type=Path)  # the folder in which a sweep has described one of its runs
    command, rest = parser.parse_known_args(_with_flag_defaults(words))
    if rest[:1] == ["help"]:
        command.help = True
        del rest[0]
    for word in rest:
        if word.startswith("-"):
            name = word.lstrip("-").partition("=")[0].replace("-", "_")
            raise InputError(f"There is no flag {word}. Options are written without dashes: {name}=VALUE. See --help.")
    command.verb = rest.pop(0) if rest else None
    command.words = rest
    if command.verb not in (None, *VERBS):
        raise unknown_name("verb", command.verb, VERBS)
    return command


def _with_flag_defaults(words: Sequence[str]) -> list[str]:
    """--cfg and --info may stand without a value, even before an option."""
    defaults = {"-c": "--cfg=job", "--cfg": "--cfg=job", "-i": "--info=all", "--info": "--info=all"}
    following = [*words[1:], ""][: len(words)]
    return [
        word if after in ("job", "hydra", *_INFO) else defaults.get(word, word)
        for word, after in zip(words, following, strict=True)
    ]
