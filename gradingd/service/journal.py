"""A queue of bytes in the parent's memory, which outlives both its writer and its reader.

Each of the two has a bookmark: a position, and a note for its successor. A bookmark changes in one
step, so a process that is killed has either done a piece of work whole, or not at all.
"""

import mmap
import struct
from pathlib import Path

JOURNAL = "journal"
QUEUE_BYTES = 16 << 20
NOTE_BYTES = 8 << 20  # only the pages that are used take memory

_WORD_BYTES = 8
_SLOT_HEAD = struct.Struct("QQ")  # position, length of the note
_SLOT_BYTES = _SLOT_HEAD.size + NOTE_BYTES
_BOOKMARK_BYTES = _WORD_BYTES + 2 * _SLOT_BYTES
JOURNAL_BYTES = _WORD_BYTES + 2 * _BOOKMARK_BYTES + QUEUE_BYTES


class Bookmark:
    """Its owner fills the spare one of two slots, and then switches over with a single store."""

    def __init__(self, memory: memoryview) -> None:
        self._turn = memory[:_WORD_BYTES].cast("Q")
        self._slots = (memory[_WORD_BYTES:][:_SLOT_BYTES], memory[-_SLOT_BYTES:])

    def read(self) -> tuple[int, bytes]:
        """Return the position and the note, which is empty at first."""
        while True:
            slot = self._slots[(turn := self._turn[0]) % 2]
            position, length = _SLOT_HEAD.unpack_from(slot)
            note = bytes(slot[_SLOT_HEAD.size :][:length])
            if self._turn[0] == turn:
                return position, note

    def move(self, position: int, note: bytes) -> None:
        """Change both at once."""
        slot = self._slots[(turn := self._turn[0] + 1) % 2]
        _SLOT_HEAD.pack_into(slot, 0, position, len(note))
        slot[_SLOT_HEAD.size :][: len(note)] = note
        self._turn[0] = turn


class Journal:
    """Positions count every byte that was ever written."""

    def __init__(self, private: Path) -> None:
        with (private / JOURNAL).open("r+b") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0))
        self._ended = memory[:_WORD_BYTES].cast("Q")
        self.written = Bookmark(memory[_WORD_BYTES:][:_BOOKMARK_BYTES])
        self.taken = Bookmark(memory[_WORD_BYTES + _BOOKMARK_BYTES :][:_BOOKMARK_BYTES])
        self._queue = memory[-QUEUE_BYTES:]

    @property
    def has_ended(self) -> bool:
        """Whether the last writer has gone."""
        return bool(self._ended[0])

    def end(self) -> None:
        """Tell the reader that no writer will follow."""
        self._ended[0] = 1

    def put(self, position: int, content: bytes) -> None:
        """Write bytes, which count once `written` has moved past them. Check first for room."""
        start = position % QUEUE_BYTES
        before, after = content[: QUEUE_BYTES - start], content[QUEUE_BYTES - start :]
        self._queue[start : start + len(before)] = before
        self._queue[: len(after)] = after

    def get(self, position: int, stop: int) -> bytes:
        """Return the bytes between two positions."""
        before = bytes(self._queue[position % QUEUE_BYTES :][: stop - position])
        return before + self._queue[: stop - position - len(before)]
