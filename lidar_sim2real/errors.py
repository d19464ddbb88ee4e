"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_NAMES_LISTED = 30


class InputError(ValueError):
    """A file or option can't be used. The message names it, the cause and, where there is one, the fix."""


def unknown_name(kind: str, name: str, known: Iterable[str], elsewhere: Iterable[str] = ()) -> InputError:
    """The error for a mistyped name. `elsewhere` are dotted names, offered when their last part is close."""
    known = list(known)
    by_last_part: dict[str, list[str]] = {}
    for candidate in dict.fromkeys([*known, *elsewhere]):
        by_last_part.setdefault(candidate.rpartition(".")[2].lower(), []).append(candidate)
    word = name.rpartition(".")[2].lower()
    close = get_close_matches(word, by_last_part, 1) or [part for part in by_last_part if word and word in part]
    if close:
        advice = f"Did you mean {' or '.join([match for part in close for match in by_last_part[part]][:3])}?"
    else:
        advice = f"Choose from: {', '.join(known[:MOST_NAMES_LISTED])}."
    return InputError(f"There is no {kind} '{name}'. {advice}")
