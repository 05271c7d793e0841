"""Tries models out before a worker gets them, in a process that then ends.

A model can be whole and still not fit this release. And on a first start the kernels are compiled
here, once, so no worker spends the time or keeps the compiler's memory.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from gradingd.errors import InputError
from gradingd.service.restarter import memory_file, spawn


def try_models(origins: Mapping[Path, Path], meanwhile: Callable[[], bool] | None = None) -> None:
    """Raise InputError, naming its origin, if one of these copies does not load.

    `meanwhile` is called over and over until the trial ends, or until it returns False.
    """
    with memory_file() as errors:
        with spawn(["gradingd.service.warm_up", *map(str, origins)], stderr=errors) as trial:
            while meanwhile and trial.poll() is None:
                if not meanwhile():
                    trial.kill()
                    return
        if trial.returncode:
            errors.seek(0)
            complaint = errors.read().decode(errors="replace").strip()
            for copy, origin in origins.items():
                complaint = complaint.replace(str(copy), str(origin))
            raise InputError(complaint or "The trial of the models was killed. Is memory short?")
