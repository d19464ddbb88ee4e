"""The `lidar-sim2real` command. Imports wait until they are needed, so that help comes at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lidar_sim2real import VERBS
from lidar_sim2real.cli import manual
from lidar_sim2real.cli.suggestions import UnknownNameError
from lidar_sim2real.errors import InputError

INTERRUPTED = 130


def main(words: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        command = _parse(sys.argv[1:] if words is None else words)
        if command.version:
            from importlib.metadata import version

            print(manual.PROGRAM, version(manual.PROGRAM))
        elif command.verb is None:
            print(manual.overview())
        elif command.help:
            print(manual.verb_help(command.verb))
        else:
            return _execute(command)
        sys.stdout.flush()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to carry on.", file=sys.stderr)
        return INTERRUPTED
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--cfg", action="store_true")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--result", type=Path)  # how a run reports back to its sweep
    command, rest = parser.parse_known_args(words)
    if command.cfg:
        rest = [word for word in rest if word != "job"]  # Hydra spells it `--cfg job`
    if rest[:1] == ["help"]:
        command.help, rest = True, rest[1:]
    for word in rest:
        if word.startswith("-"):
            name = word.lstrip("-").partition("=")[0].replace("-", "_")
            raise InputError(f"There is no flag {word}. Options are written without dashes: {name}=VALUE. See --help.")
    command.verb, command.words = next(iter(rest), None), rest[1:]
    if command.verb not in (None, *VERBS):
        raise UnknownNameError("verb", command.verb, VERBS)
    return command


def _execute(command: argparse.Namespace) -> int:
    from pydantic import ValidationError

    from lidar_sim2real.cli import grammar, options, run, sweep, terminal

    is_main = run.reports_results(command.verb)
    try:
        stored = grammar.read_config(command.config) if command.config else {}
        sweeping = command.multirun or sweep.is_sweep(stored | grammar.parse_words(command.words, sweeping=False))
        given = stored | grammar.parse_words(command.words, sweeping)
        if is_main:
            terminal.show_messages()
        if command.cfg:
            print(run.to_yaml(options.resolve(options.load_verb(command.verb), sweep.first_run(given))), end="")
        elif sweeping:
            return sweep.run_sweep(command.verb, given)
        else:
            outcome = run.run(command.verb, given, None if command.words else command.config)
            if is_main and command.result:
                sweep.report_back(command.result, scores=outcome.scores, notes=outcome.notes)
            elif is_main:
                terminal.print_outcome(outcome)
    except BrokenPipeError:
        raise
    except (InputError, ValidationError, OSError, MemoryError) as error:
        message = terminal.describe_error(error)
        if is_main and command.result:
            sweep.report_back(command.result, error=message)
        raise InputError(message) from error
    return 0
