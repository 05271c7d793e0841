"""Which compiled kernels the workers need, and when. To import a module compiles its kernels."""

import subprocess
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from numba.core import event

from gradingd.service.processes import WARM_UP
from gradingd.service.spawning import spawn

# Every machine needs these before it is ready. On a first start, one process compiles each half.
# They take about as long, and are so ordered that neither waits for a module of the other's.
FIRST_HALF = ("gradingd.vision.marks", "gradingd.vision.stem")
SECOND_HALF = (
    "gradingd.vision.score",
    "gradingd.vision.histogram",
    "gradingd.capture.extraction",
    "gradingd.capture.photo_views",
    "gradingd.vision.masks",
    "gradingd.vision.colour",
)
# For fruit that turns: on rollers, in a video, or between its photos.
TURNING = ("gradingd.capture.turning.sides", "gradingd.service.workers.following")


class _NotCompiledError(Exception):
    pass


class _RefuseToCompile(event.Listener):
    def on_start(self, _: object) -> None:
        raise _NotCompiledError

    def on_end(self, _: object) -> None:
        pass


def load(modules: Iterable[str]) -> None:
    """Import modules, however long their kernels take to compile."""
    for name in modules:
        import_module(name)


def load_if_compiled(modules: Iterable[str]) -> bool:
    """Import modules as far as their kernels are in the cache, and tell whether all were."""
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            load(modules)
    except _NotCompiledError:
        return False
    return True


class TurningKernels:
    """Loads them for a camera process. A mirror machine does not wait for them to compile."""

    def __init__(self, private: Path) -> None:
        self._private = private
        self._compiler: subprocess.Popen[bytes] | None = None
        if not _has_cache():
            load(TURNING)  # no other process can compile them for us
        self._missing = [] if load_if_compiled(TURNING) else list(TURNING)

    @property
    def are_loaded(self) -> bool:
        """Whether they can be used with no delay."""
        return not self._missing

    def advance(self) -> None:
        """Have another process compile them, and then load one module. Call it between jobs."""
        if self.are_loaded or (self._compiler and self._compiler.poll() is None):
            return
        if self._compiler and load_if_compiled(self._missing[:1]):
            del self._missing[0]
        else:
            self._compiler = spawn([WARM_UP, str(self._private), "turning"])


def _has_cache() -> bool:
    """The models' trial has compiled this kernel, so we find it wherever kernels can be kept."""
    from gradingd.capture.resample import resample

    return bool(cast(Any, resample).stats.cache_hits)
