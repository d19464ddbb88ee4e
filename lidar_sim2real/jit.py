"""How this package compiles its loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from lidar_sim2real.reuse import reuse_key

Function = TypeVar("Function", bound=Callable)
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """Numba watches only a kernel's own file, though it compiles in the constants and kernels of others."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), reuse_key(self._py_func)


def kernel(function: Function) -> Function:
    """Compile once and cache on disk. Never `parallel`: Numba's thread pool hangs in forked workers."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the home folder can be written to
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inner_kernel(function: Function) -> Function:
    """For what only kernels call. It needs no wrapper for Python, and is cached as a part of them."""
    return cast(Function, register_jitable(**_OPTIONS, no_cpython_wrapper=True)(function))
