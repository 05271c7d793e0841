"""Tries models out before a worker gets them, in a process that then ends.

A model can be whole and still not fit this release. And on a first start the kernels are compiled
here, once, so no worker spends the time or keeps the compiler's memory.
"""

from collections.abc import Mapping
from pathlib import Path

from gradingd.errors import InputError
from gradingd.service.processes import WARM_UP
from gradingd.service.spawning import memory_file, spawn


class Trial:
    """Starts at once, and never makes its owner wait. `origins` names each copy's source."""

    def __init__(self, origins: Mapping[Path, Path], private: Path, kind: str) -> None:
        self.origins = origins
        self._errors = memory_file()
        arguments = [WARM_UP, str(private), kind, *map(str, origins)]
        self._process = spawn(arguments, stderr=self._errors)

    @property
    def running(self) -> bool:
        """Whether its outcome is still open."""
        return self._process.poll() is None

    def check(self) -> None:
        """Once it has ended, raise InputError if a copy did not load."""
        with self._errors:
            self._errors.seek(0)
            complaint = self._errors.read().decode(errors="replace").strip()
        if self._process.returncode:
            for copy, origin in self.origins.items():
                complaint = complaint.replace(str(copy), str(origin))
            raise InputError(complaint or "The trial of the models was killed. Is memory short?")
