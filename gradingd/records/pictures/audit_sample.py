"""Each lot's uniformly random sample of fixed size, which the disk budget spares.

Every fruit draws a ticket, and the sample is the fruit with the lowest. A ticket is a hash of the
fruit's identity, so the files are the only state, and a restart changes nothing.
"""

import hashlib
import os
from bisect import insort
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gradingd.capture.images import Pixels
from gradingd.config.records import Records
from gradingd.config.service import MAX_LINE
from gradingd.fruit import Decision, FruitId
from gradingd.records.budget import BYTES_PER_MB, DiskBudget
from gradingd.records.file_names import (
    AUDIT_FOLDER,
    VIEWS_NAME,
    fruit_in,
    sample_folder,
    views_name,
)
from gradingd.records.kept import HEADER_BYTES, store_views


class AuditSample:
    """One thread asks `admits`, and another may `write`."""

    def __init__(self, state_dir: Path, settings: Records, budget: DiskBudget) -> None:
        self._state_dir = state_dir
        self._size = settings.audit_fruit
        self._room_bytes = settings.audit_mb * BYTES_PER_MB
        self._budget = budget
        self._lowest = lru_cache(MAX_LINE)(self._read_tickets)
        self._bytes: dict[Path, int] | None = None  # of each lot's folder, least recent first

    def admits(self, decision: Decision) -> bool:
        """Tell whether a fruit now belongs to its lot's sample."""
        lowest, ticket = self._lowest(decision.lot), _ticket(decision.fruit)
        if ticket not in lowest:
            insort(lowest, ticket)
            del lowest[self._size :]
        return bool(lowest) and ticket <= lowest[-1]

    def write(self, decision: Decision, buffer: Pixels) -> None:
        """Add a fruit that was admitted, in place of another if the sample is full."""
        folder = sample_folder(self._state_dir, decision.lot)
        self._budget.make_room(buffer.size, counted=False)
        store_views(folder / views_name(decision.fruit), buffer)
        _delete(folder, sorted(fruit_in(folder), key=_ticket)[self._size :])
        if self._bytes is None:
            folders = (self._state_dir / AUDIT_FOLDER).iterdir()
            by_age = sorted(folders, key=lambda each: each.stat().st_mtime_ns)
            self._bytes = {each: _size_bytes(each) for each in by_age}
        # Too high, if a fruit has left the sample. It is measured only when that could matter.
        known_bytes = self._bytes.pop(folder, None)
        self._bytes[folder] = (known_bytes or _size_bytes(folder)) + buffer.size + HEADER_BYTES
        if sum(self._bytes.values()) > self._room_bytes:
            self._bytes = {each: _size_bytes(each) for each in self._bytes}
        # A sample goes whole, since a part of one would not be of the size that was promised.
        while len(self._bytes) > 1 and sum(self._bytes.values()) > self._room_bytes:
            del self._bytes[oldest := next(iter(self._bytes))]
            _delete(oldest, fruit_in(oldest))
            with suppress(OSError):  # it may hold files that are not ours
                oldest.rmdir()

    def _read_tickets(self, lot: str | None) -> list[bytes]:
        with suppress(OSError):  # `write` will meet the same error, and tell of it
            return sorted(map(_ticket, fruit_in(sample_folder(self._state_dir, lot))))
        return []


@lru_cache(maxsize=4096)
def _ticket(fruit: FruitId) -> bytes:
    return hashlib.blake2b(views_name(fruit).encode(), digest_size=8).digest()


def _size_bytes(folder: Path) -> int:
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        return sum(each.stat().st_size for each in files if VIEWS_NAME.fullmatch(each.name))
    return 0


def _delete(folder: Path, fruit: list[FruitId]) -> None:
    for each in fruit:
        (folder / views_name(each)).unlink(missing_ok=True)
