"""Pixels that the service's processes share: mapped files, written round and round.

A ring has one writer. Positions count every byte that was ever reserved, and the file starts with
the furthest of them, so a reader can tell whether its bytes have been overwritten.
"""

import mmap
from pathlib import Path

import numpy as np

from gradingd.capture.images import Pixels
from gradingd.protocol.events import Handle

_ALIGNMENT_BYTES = 64


class Ring:
    """One mapped file. A restarted writer carries on where the last one stopped."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        with path.open("r+b") as file:
            memory = mmap.mmap(file.fileno(), 0)
        self._reserved = memoryview(memory)[:8].cast("Q")
        self._bytes = np.frombuffer(memory, np.uint8, offset=_ALIGNMENT_BYTES)
        self._next = self._reserved[0]

    def reserve(self, size: int) -> Pixels:
        """Return room for at most this many bytes. `commit` says how many were used."""
        start = self._next % self._bytes.size
        if start + size > self._bytes.size:
            self._next += self._bytes.size - start
            start = 0
        self._reserved[0] = max(self._reserved[0], self._next + _aligned(size))
        return self._bytes[start : start + size]

    def commit(self, size: int) -> Handle:
        """Return the handle of the bytes that were just written."""
        handle = Handle(self._name, self._next, size)
        self._next += _aligned(size)
        return handle

    def view(self, handle: Handle) -> Pixels:
        """Return a handle's bytes with no copy. Trust them only if it is `intact` afterwards."""
        start = handle.position % self._bytes.size
        return self._bytes[start : start + handle.size]

    def intact(self, handle: Handle) -> bool:
        """Tell whether the writer has not yet come round to these bytes."""
        return self._reserved[0] <= handle.position + self._bytes.size


class Rings:
    """All the rings in a folder, each mapped when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rings: dict[str, Ring] = {}

    def __getitem__(self, name: str) -> Ring:
        if name not in self._rings:
            self._rings[name] = Ring(self._folder / name)
        return self._rings[name]

    def copy(self, handle: Handle) -> Pixels | None:
        """Return a handle's bytes to keep, or None if they have been overwritten."""
        ring = self[handle.ring]
        if not ring.intact(handle):
            return None
        copied = ring.view(handle).copy()
        return copied if ring.intact(handle) else None


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
