"""How every compiled kernel is declared.

Explicit signatures compile at import, so nothing compiles in mid-stream. numba's cache does not
notice edits to a callee or a constant in another file: after such an edit, delete `__pycache__`.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Everything but the promise of no NaN or infinity, which damaged input could break.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}


def _can_cache() -> bool:
    """numba fails at import if it is asked to cache and has nowhere to write."""
    if os.access(Path(__file__).parent, os.W_OK):
        return True
    folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("numba")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


_CACHE = _can_cache()


def _element(dtype: Any) -> Any:
    return numba.from_dtype(dtype) if isinstance(dtype, np.dtype) else dtype


def reads(dtype: Any, dimensions: int) -> Any:
    """Return the type of a contiguous array that a kernel only reads. It may be read-only."""
    return types.Array(_element(dtype), dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int) -> Any:
    """Return the type of a contiguous array that a kernel writes to."""
    return types.Array(_element(dtype), dimensions, "C")


def kernel(*arguments: Any) -> Callable[[F], F]:
    """Compile a function now, for these argument types alone. Kernels check no bounds."""
    return cast(Callable[[F], F], numba.njit([arguments], cache=_CACHE, **_OPTIONS))


def inlined(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


@intrinsic
def _prefetch(_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address, flag = builder.gep(data, [values[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(2), flag(1)])  # read, keep nearby, data

    return types.void(array, offset), generate


@inlined
def prefetch(data: Any, start: int, stop: int) -> None:
    """Ask for some of a byte array from main memory ahead of its use. Any range is harmless.

    A fresh frame is in no cache, and its windows' rows lie too far apart for the processor to guess.
    """
    for offset in range(start, stop + 63, 64):
        _prefetch(data, offset)  # type: ignore[call-arg, arg-type]
