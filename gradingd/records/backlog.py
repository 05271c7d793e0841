"""A thread that does one kind of slow writing, behind a queue that is bounded in bytes."""

import threading
import time
from collections import deque
from collections.abc import Callable


class Backlog[T]:
    """One thread offers the items. `write` must deal with a failing disk itself."""

    def __init__(self, write: Callable[[T], None], limit_bytes: int) -> None:
        self._write = write
        self._limit_bytes = limit_bytes
        self._waiting: deque[tuple[T, int]] = deque()  # the first is being written
        self._waiting_bytes = 0
        self._progress_s = 0.0
        self._changed = threading.Condition()
        # A daemon, because a write to an unread pipe never returns.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def stuck_s(self) -> float:
        """For how long the present write has lasted."""
        return time.monotonic() - self._progress_s if self._waiting else 0.0

    def has_room(self, size_bytes: int) -> bool:
        """Tell whether an item fits. One that is larger than the limit fits an empty queue."""
        return not self._waiting or self._waiting_bytes + size_bytes <= self._limit_bytes

    def offer(self, item: T, size_bytes: int) -> bool:
        """Queue an item without waiting, and tell whether there was room."""
        if not self._thread.is_alive():
            raise RuntimeError("A writing thread has crashed.")  # the parent will restart us
        with self._changed:
            if not self.has_room(size_bytes):
                return False
            if not self._waiting:
                self._progress_s = time.monotonic()
                self._changed.notify_all()
            self._waiting.append((item, size_bytes))
            self._waiting_bytes += size_bytes
        return True

    def waiting(self) -> list[T]:
        """Return what is not written yet."""
        with self._changed:
            return [item for item, _ in self._waiting]

    def drain(self, timeout_s: float) -> list[T]:
        """Wait, but no longer than this, until all is written. Return what is not."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, timeout_s)
            return self.waiting()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            self._write(self._waiting[0][0])
            with self._changed:
                self._waiting_bytes -= self._waiting.popleft()[1]
                self._progress_s = time.monotonic()
                if not self._waiting:
                    self._changed.notify_all()
