"""A tally of fruit that the records lack, which stays small however long the trouble lasts."""

import threading
import time

from gradingd.records.ledger import Missing

TOO_SLOW = "the disk or the processor is too slow"


class Gaps:
    """Holds one Missing for each record, cause, lot and line. Any thread may use it."""

    def __init__(self) -> None:
        self._gaps: dict[tuple[str, str, str | None, int | None], Missing] = {}
        self._lock = threading.Lock()

    def note(
        self, record: str, cause: str | OSError, lot: str | None, line: int, count: int = 1
    ) -> None:
        """Count fruit that is lost now."""
        if isinstance(cause, OSError):
            cause = cause.strerror or str(cause)
        now_s = time.time()
        self.add(Missing(record, cause, lot, line, now_s, now_s, count))

    def add(self, missing: Missing) -> None:
        """Count a run of fruit."""
        key = missing[:4]
        with self._lock:
            if earlier := self._gaps.get(key):
                missing = missing._replace(
                    first_s=min(earlier.first_s, missing.first_s),
                    last_s=max(earlier.last_s, missing.last_s),
                    fruit=earlier.fruit + missing.fruit,
                )
            self._gaps[key] = missing

    def peek(self) -> list[Missing]:
        """Return the gaps."""
        with self._lock:
            return list(self._gaps.values())

    def take(self) -> list[Missing]:
        """Return the gaps, and start again."""
        with self._lock:
            taken, self._gaps = self._gaps, {}
        return list(taken.values())
