"""How this package compiles its loops."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def kernel(function: Function) -> Function:
    """Compile once and cache on disk. Never `parallel`: Numba's thread pool hangs in forked workers."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # neither the package nor the home folder can be written to
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
