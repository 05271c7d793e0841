"""The file through which a machine on this host passes frames without a socket.

Its owner holds a lock on it, so that the service can tell when it has been left behind.
"""

import fcntl
import os
import secrets
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gradingd.capture.images import Pixels

_SLOT_STEP_BYTES = 1 << 18


class FrameFile:
    """The machine's end. It grows to its limit, and then reuses the slots that were freed."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.name = secrets.token_hex(8)
        self._path = folder / self.name
        self._limit_bytes = limit_bytes
        self._end = 0
        self._sizes: dict[int, int] = {}
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._file = self._path.open("xb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._path.chmod(0o640)
        with suppress(PermissionError):  # only the service's own user can be outside its group
            os.chown(self._path, -1, folder.stat().st_gid)

    def store(self, pixels: Pixels) -> int | None:
        """Write flat pixels and return their offset, or None if there is no room."""
        size = -(-pixels.size // _SLOT_STEP_BYTES) * _SLOT_STEP_BYTES
        if self._free[size]:
            offset = self._free[size].pop()
        elif self._end + size <= self._limit_bytes:
            offset, self._end = self._end, self._end + size
            self._sizes[offset] = size
        else:
            return None
        with suppress(OSError):  # a full runtime folder only means that the socket is used
            if os.pwrite(self._file.fileno(), pixels.data, offset) == pixels.size:
                return offset
        self.free(offset)
        return None

    def free(self, offset: int) -> None:
        """Let a slot be used again."""
        self._free[self._sizes[offset]].append(offset)

    def close(self) -> None:
        """Delete the file."""
        self._path.unlink(missing_ok=True)
        self._file.close()


def read_frame(path: Path, offset: int, out: Pixels) -> bool:
    """Fill an array from a machine's file, and tell whether that worked.

    The file is read, not mapped: its owner could shorten it under a mapping, which is fatal, or
    change the pixels between two passes of a kernel.
    """
    try:
        descriptor = _open_unfollowed(path)
    except OSError:
        return False
    try:
        found = os.fstat(descriptor)
        # A second link could lead to a file that the machine itself may not read.
        if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
            return False
        return os.preadv(descriptor, [out.data], offset) == out.size
    except OSError:
        return False
    finally:
        os.close(descriptor)


def sweep(folder: Path) -> None:
    """Delete the files of machines that were killed."""
    for path in folder.iterdir():
        with suppress(OSError), os.fdopen(_open_unfollowed(path), "rb") as file:
            # An empty file may be so new that it is not locked yet.
            if path.stat().st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _open_unfollowed(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
