"""The service's log on its way to a file descriptor that nobody may be reading."""

import os
import select
from collections import Counter
from typing import NamedTuple

from gradingd.fruit import Decision
from gradingd.records.backlog import Backlog
from gradingd.records.gaps import Gaps
from gradingd.records.ledger import Missing
from gradingd.records.log import log_decision, set_up_logging

LIMIT_BYTES = 1 << 20
_UNREAD = "standard output is not being read"
_STUCK_S = 2.0
_FLUSH_S = 0.02


class _Chunk(NamedTuple):
    text: bytearray
    fruit: list[tuple[str | None, int]]  # the lot and line of each decision in it


class LogWriter:
    """Takes over structlog's output. Decisions that cannot be written are counted in `gaps`."""

    def __init__(self, descriptor: int, as_json: bool, gaps: Gaps) -> None:
        self._descriptor = descriptor
        self._gaps = gaps
        self._closed = False
        self._chunk = _Chunk(bytearray(), [])
        self._backlog = Backlog(self._write, LIMIT_BYTES)
        set_up_logging(as_json, self._append)

    @property
    def fault(self) -> str | None:
        """Why lines are held up, if they are."""
        return _UNREAD if self._backlog.stuck_s > _STUCK_S else None

    def log_decision(self, decision: Decision, time_s: float) -> None:
        """Queue a decision's line."""
        log_decision(decision, time_s)
        self._chunk.fruit.append((decision.lot, decision.fruit.line))

    def flush(self) -> None:
        """Write what is queued. A reader who keeps up has it on return, so a kill loses nothing."""
        self._offer()
        if self._backlog.stuck_s < _FLUSH_S:
            self._backlog.drain(_FLUSH_S)

    def unwritten(self) -> list[Missing]:
        """Return the gaps that there would be if the lines that are held up were lost now."""
        gaps = Gaps()
        if self.fault and not self._closed:
            waiting = Counter(fruit for chunk in self._backlog.waiting() for fruit in chunk.fruit)
            for (lot, line), count in waiting.items():
                gaps.note("log", _UNREAD, lot, line, count)
        return gaps.take()

    def close(self, timeout_s: float) -> None:
        """Give the reader a last chance."""
        self._offer()
        self._closed = True
        for chunk in self._backlog.drain(timeout_s):
            self._lose(chunk, _UNREAD)

    def _append(self, line: str) -> None:
        encoded = f"{line}\n".encode()
        # A pipe takes this much whole or not at all, so its reader never gets half a line.
        if len(self._chunk.text) + len(encoded) > select.PIPE_BUF:
            self._offer()
        self._chunk.text.extend(encoded)

    def _offer(self) -> None:
        if self._chunk.text:
            chunk, self._chunk = self._chunk, _Chunk(bytearray(), [])
            if not self._backlog.offer(chunk, len(chunk.text)):
                self._lose(chunk, _UNREAD)

    def _write(self, chunk: _Chunk) -> None:
        rest = memoryview(chunk.text)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # whoever shares the descriptor has made it non-blocking
                select.select([], [self._descriptor], [])
            except OSError as error:
                self._lose(chunk, error)
                return

    def _lose(self, chunk: _Chunk, cause: str | OSError) -> None:
        for lot, line in chunk.fruit:
            self._gaps.note("log", cause, lot, line)
