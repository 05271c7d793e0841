"""Compiles kernels for the workers, and loads models as they would.

Its arguments are the service's private folder, what to compile, and any models.
"""

import fcntl
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from gradingd.errors import InputError
from gradingd.service.priority import give_way
from gradingd.service.processes import WARM_UP
from gradingd.service.spawning import spawn
from gradingd.service.workers.kernels import (
    FIRST_HALF,
    SECOND_HALF,
    TURNING,
    load,
    load_if_compiled,
)

_LOGIC = ("gradingd.capture.", "gradingd.vision.")


class _LockingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, lock: Path) -> None:
        super().__init__(name, path)
        self._lock = lock

    def exec_module(self, module: ModuleType) -> None:
        with self._lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().exec_module(module)


class _LockingFinder:
    """Lets one process at a time import a module, so that the next finds its kernels compiled.

    No imports form a cycle, so no two processes can wait for each other.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name.startswith(_LOGIC) else None
        if spec and spec.origin:
            spec.loader = _LockingLoader(name, spec.origin, self._folder / f"{name}.lock")
        return spec


def _prepare_machine(private: str, kind: str, models: Sequence[str]) -> None:
    needed = (*FIRST_HALF, *(TURNING if kind == "rollers" else ()), *SECOND_HALF)
    if not load_if_compiled(needed):
        spawn([WARM_UP, private, "second-half"])
        load(needed)

    from gradingd.vision.model import load_model

    try:
        for path in models:
            load_model(Path(path))
    except InputError as error:
        sys.exit(str(error))


def main() -> None:
    """Exit with status 1 and a message if a model cannot be used."""
    private, part, *models = sys.argv[1:]
    sys.meta_path.insert(0, _LockingFinder(Path(private)))
    if part == "turning":
        give_way()  # fruit may be running
        load(TURNING)
    elif part == "second-half":
        load(SECOND_HALF)
    else:
        _prepare_machine(private, part, models)


if __name__ == "__main__":
    main()
