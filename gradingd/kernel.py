"""How every compiled kernel is declared.

Explicit signatures compile at import, so nothing compiles in mid-stream.
"""

import hashlib
import os
import pickle
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

# Everything but the promise of no NaN or infinity, which damaged input could break.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
_PROJECT = Path(__file__).parents[1]
_PROJECT_IMPORT = re.compile(r"^from ((?:gradingd|hwsim)[\w.]*) import (.*)", re.MULTILINE)


@cache
def _sources(module: Path) -> frozenset[Path]:
    """Return a module's file, and those of all the project's modules that it imports."""
    files = {module}
    for package, names in _PROJECT_IMPORT.findall(module.read_text("utf-8")):
        path = _PROJECT.joinpath(*package.split("."))
        for imported in (path, *(path / name for name in re.findall(r"\w+", names))):
            if (file := imported.with_suffix(".py")).is_file():
                files |= _sources(file)
    return frozenset(files)


@cache
def _cache_folder(module: Path) -> Path | None:
    """Return where a module's compiled kernels are kept, or None if nowhere can be written.

    numba does not notice a change to a callee or a constant in another file, so the folder is
    named after all the source that the module can reach.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_sources(module))))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gradingd")
    folder = Path(root, f"{module.stem}-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _SourceLocator(UserProvidedCacheLocator):
    """Finds a kernel by its source alone, so that a reinstall or a copy compiles nothing."""

    def get_cache_path(self) -> str:
        return str(_cache_folder(Path(self._py_file)))

    def get_source_stamp(self) -> int:
        return 0

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> _SourceLocator:
        return cls(py_func, py_file)


class _StoredKernel(CompileResultCacheImpl):
    _locator_classes = [_SourceLocator]  # noqa: RUF012

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Leave out callees' empty environments, each of which would import its module."""
        *rest, environments = super().reduce(compiled)  # type: ignore[no-untyped-call]
        return *rest, tuple(each for each in environments if each.consts)


class _KernelCache(FunctionCache):
    """Loads a kernel without numba's compiler, which takes longer to import than all else."""

    _impl_class = _StoredKernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)  # type: ignore[no-untyped-call]
        except EOFError, pickle.UnpicklingError:  # a power cut leaves files empty or cut off
            self.flush()  # type: ignore[no-untyped-call]
            return None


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


def kernel[F: Callable[..., Any]](*arguments: Any) -> Callable[[F], F]:
    """Compile a function now, for these argument types alone. Kernels check no bounds."""

    def compile_now(function: F) -> F:
        compiled = numba.njit(**_OPTIONS)(function)
        if _cache_folder(Path(function.__code__.co_filename)):
            compiled._cache = _KernelCache(function)  # type: ignore[no-untyped-call]
        compiled.compile(arguments)
        compiled.disable_compile()
        return cast(F, compiled)

    return compile_now


def inlined[F: Callable[..., Any]](function: F) -> F:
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
