"""A thread that does one kind of slow writing, behind a queue that is bounded in bytes."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Backlog(Generic[T]):
    """One thread offers items and collects the failures. `fault` says why the last write failed."""

    def __init__(self, write: Callable[[T], None], limit_bytes: int) -> None:
        self.fault: str | None = None
        self._write = write
        self._limit_bytes = limit_bytes
        self._waiting: deque[tuple[T, int]] = deque()
        self._waiting_bytes = 0
        self._failed: list[T] = []
        self._changed = threading.Condition()
        # A daemon, because a write to an unread pipe never returns.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        """Whether all that was offered has been dealt with."""
        return not self._waiting

    def has_room(self, size_bytes: int) -> bool:
        """Tell whether an item fits. One that is larger than the limit fits an empty queue."""
        return self.idle or self._waiting_bytes + size_bytes <= self._limit_bytes

    def offer(self, item: T, size_bytes: int) -> bool:
        """Queue an item without waiting, and tell whether there was room."""
        with self._changed:
            if not self.has_room(size_bytes):
                return False
            self._waiting.append((item, size_bytes))
            self._waiting_bytes += size_bytes
            self._changed.notify_all()
        return True

    def take_failed(self) -> list[T]:
        """Return the items that could not be written since the last call."""
        if not self._thread.is_alive():
            raise RuntimeError("A writing thread has crashed.")  # the parent will restart us
        with self._changed:
            failed, self._failed = self._failed, []
        return failed

    def drain(self, timeout_s: float) -> None:
        """Wait, but no longer than this, until the queue is empty."""
        with self._changed:
            self._changed.wait_for(lambda: self.idle, timeout_s)

    def abandon(self) -> list[T]:
        """Return the items that still wait, and write no more of them."""
        with self._changed:
            waiting = [item for item, _ in self._waiting]
            self._waiting.clear()
            self._waiting_bytes = 0
        return waiting

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                head = self._waiting[0]
            fault = None
            try:
                self._write(head[0])
            except OSError as error:
                fault = error.strerror or str(error)
            with self._changed:
                self.fault = fault
                if self._waiting and self._waiting[0] is head:
                    self._waiting_bytes -= self._waiting.popleft()[1]
                    if fault:
                        self._failed.append(head[0])
                self._changed.notify_all()
            del head  # or the last pixels would stay in memory while the line is idle
