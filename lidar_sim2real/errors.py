"""The error that users are meant to read."""


class InputError(ValueError):
    """A file or option can't be used. The message names it, the cause and, where there is one, the fix."""
