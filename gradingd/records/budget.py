"""Keeps pictures and recordings within the disk budget and out of the free-space reserve."""

import re
import shutil
import threading
from collections import OrderedDict
from pathlib import Path

from gradingd.config.records import Records
from gradingd.records.file_names import STREAMS_FOLDER, VIEWS_FOLDER, VIEWS_NAME

BYTES_PER_MB = 1_000_000

# Only files with the names that we give are ever deleted. To rename one is to keep it.
_OWN_NAMES = {
    VIEWS_FOLDER: VIEWS_NAME,
    STREAMS_FOLDER: re.compile(r"auto-\d{8}-\d{6}-\d{6}-line\d+-[\w-]+\.mcap"),
}


class DiskBudget:
    """Knows our own files, oldest first. Any thread may use it."""

    def __init__(self, state_dir: Path, settings: Records) -> None:
        self.budget_bytes = int(settings.budget_mb * BYTES_PER_MB)
        self._reserve_bytes = int(settings.reserve_mb * BYTES_PER_MB)
        self._state_dir = state_dir
        self._closed: OrderedDict[str, int] = OrderedDict()
        self._open: dict[str, int] = {}
        self._used_bytes = 0
        self._scanned = False
        self._lock = threading.RLock()

    def make_room(self, size_bytes: int, *, counted: bool = True) -> None:
        """Delete our oldest files until this much more fits, or raise OSError.

        What is not `counted` against the budget must still stay out of the reserve.
        """
        counted_bytes = size_bytes if counted else 0
        with self._lock:
            if not self._scanned:
                self._scan()
            if sum(self._open.values()) + counted_bytes > self.budget_bytes:
                raise OSError("records.budget_mb is too small")
            free_bytes = shutil.disk_usage(self._state_dir).free
            while (
                self._used_bytes + counted_bytes > self.budget_bytes
                or free_bytes - size_bytes < self._reserve_bytes
            ):
                if not self._closed:
                    raise OSError("free space is down to records.reserve_mb")
                oldest, its_bytes = self._closed.popitem(last=False)
                self._used_bytes -= its_bytes
                Path(oldest).unlink(missing_ok=True)
                free_bytes = shutil.disk_usage(self._state_dir).free

    def account(self, path: Path, size_bytes: int, *, closed: bool = True) -> None:
        """Note a file's present size. It can be deleted only once it is closed."""
        with self._lock:
            self.forget(path)
            self._used_bytes += size_bytes
            (self._closed if closed else self._open)[str(path)] = size_bytes

    def forget(self, path: Path) -> None:
        """Note that a file has gone."""
        with self._lock:
            self._used_bytes -= self._open.pop(str(path), 0) + self._closed.pop(str(path), 0)

    def _scan(self) -> None:
        found = []
        for name, own in _OWN_NAMES.items():
            folder = self._state_dir / name
            folder.mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir():
                if own.fullmatch(path.name):
                    status = path.lstat()
                    found.append((status.st_mtime_ns, str(path), status.st_size))
        self._closed = OrderedDict((name, size) for _, name, size in sorted(found))
        self._used_bytes = sum(self._closed.values())
        self._scanned = True
