"""How plumbfit compiles its loops."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from plumbfit.native.cache import KernelCache

Array = np.ndarray[Any, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

WORK_PER_CALL = 2**27  # exact products. Python answers Ctrl-C only between a kernel's calls

# No fastmath, which erases compensated sums, and no parallel=True, which aborts after a fork.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable cache folder
        # What cache=True does, with our own class.
        compiled._cache = KernelCache(function)  # noqa: SLF001
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Mark a function that kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


class _Listener(event.Listener):  # type: ignore[misc]
    """Says once why the first call is slow. Numba compiles under one lock."""

    announced = False
    pauser: Any = None  # the compilation for which garbage collection waits, which saves a tenth

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if not (dispatcher.py_func.__module__ or "").startswith("plumbfit."):
            return
        if gc.isenabled():
            gc.disable()
            self.pauser = compilation.data
        if not self.announced and sys.stderr:
            self.announced = True
            print("plumbfit: compiling for this processor (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self.pauser:
            self.pauser = None
            gc.enable()


event.register("numba:compile", _Listener())
