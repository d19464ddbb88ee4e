"""How this package compiles its loops.

Numba takes up to seconds for each NumPy function, allocation or slice assignment in a kernel, and a first run waits
for all of them. So kernels are best written as plain loops over arrays that their callers make.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from lidar_sim2real import progress
from lidar_sim2real.reuse import reuse_key

Function = TypeVar("Function", bound=Callable)
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """Numba watches only a kernel's own file, though it compiles in the constants and kernels of others."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), reuse_key(self._py_func)

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Two processes that add to one index at once could pair a signature with the other's code."""
        with suppress(OSError), FileLock(Path(self._cache_path, "kernels.lock")):
            super().save_overload(signature, compiled)


@cache
def _announce_compiling() -> None:
    progress.say("Compiling for this CPU. That takes some seconds, and only the first time.")


def awaits_caching(function: Any) -> bool:
    """Whether a kernel can be cached, and hasn't been yet for any arguments."""
    return isinstance(function._cache, _Cache) and not function._cache._cache_file._load_index()


def kernel(function: Function) -> Function:
    """Compile once and cache on disk. Never `parallel`: Numba's thread pool hangs in forked workers."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the home folder can be written to
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inner_kernel(function: Function) -> Function:
    """For what only kernels call. It makes no arrays, needs no wrapper for Python, and is cached as part of them."""
    return cast(Function, register_jitable(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function))
