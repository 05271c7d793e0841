"""How every compiled kernel is declared.

Explicit signatures compile at import, so nothing compiles in mid-stream.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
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


@cache
def _cache_folder(package: Path) -> str:
    """Return where a package's compiled kernels are kept, or "" if nowhere can be written.

    numba does not notice a change to a callee or a constant in another file, so the folder is
    named after all of the package's source.
    """
    sources = (path.read_bytes() for path in [*sorted(package.glob("*.py")), Path(__file__)])
    digest = hashlib.sha256(b"".join(sources))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gradingd")
    folder = Path(root, digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)


# Kernels are annotated with Python's numbers, which to numba are the same kind as its narrow ones.
single = cast(Callable[[Any], float], np.float32)
unsigned = cast(Callable[[Any], int], np.uint64)  # an index that needs no check for its sign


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

    def compile_now(function: F) -> F:
        folder = _cache_folder(Path(function.__code__.co_filename).parent)
        vars(numba.config)["CACHE_DIR"] = folder
        return cast(F, numba.njit([arguments], cache=bool(folder), **_OPTIONS)(function))

    return compile_now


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

    A fresh frame is in no cache, and a window's rows lie too far apart for the processor to guess.
    """
    for offset in range(start, stop + 63, 64):
        _prefetch(data, offset)  # type: ignore[call-arg]
