"""Chooses the fruit whose views are kept, and writes them off the recorder's own thread."""

import time
from pathlib import Path

from gradingd.capture.images import Pixels
from gradingd.config.records import Records
from gradingd.fruit import Decision, Reason
from gradingd.protocol.events import Graded
from gradingd.protocol.ring import Rings
from gradingd.records.backlog import Backlog
from gradingd.records.budget import BYTES_PER_MB, DiskBudget
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.kept import views_name, write_views

OVER_RATE = "records.views_mb_per_s was reached"
_LIMIT_BYTES = 32 << 20


class ViewsKeeper:
    """Views that were wanted but could not be kept are counted in `gaps`."""

    def __init__(
        self, state_dir: Path, settings: Records, budget: DiskBudget, rings: Rings, gaps: Gaps
    ) -> None:
        self._state_dir = state_dir
        self._settings = settings
        self._budget = budget
        self._rings = rings
        self._gaps = gaps
        self._backlog = Backlog(self._write, _LIMIT_BYTES)
        self._paid_until_s = 0.0
        self._owed_pct: dict[int, float] = {}  # by line, so that the sample is even on each

    def keep(self, graded: Graded) -> str | None:
        """Keep a fruit's views if they are wanted, and return the name of their file."""
        decision, handle = graded.decision, graded.views
        if handle is None or not self._wants(decision):
            return None
        if not self._may_write(handle.size):
            self._gaps.note("views", OVER_RATE, decision.lot, decision.fruit.line)
            return None
        buffer = self._rings.copy(handle) if self._backlog.has_room(handle.size) else None
        if buffer is None:
            self._gaps.note("views", TOO_SLOW, decision.lot, decision.fruit.line)
            return None
        self._backlog.offer((decision, buffer), handle.size)
        return views_name(decision.fruit)

    def close(self, timeout_s: float) -> None:
        """Finish what there is time for."""
        for decision, _ in self._backlog.drain(timeout_s):
            self._gaps.note("views", TOO_SLOW, decision.lot, decision.fruit.line)

    def _wants(self, decision: Decision) -> bool:
        if not self._settings.budget_mb:
            return False
        if self._settings.keep_downgraded and decision.verdict.reason != Reason.SOUND:
            return True
        line = decision.fruit.line
        due, self._owed_pct[line] = divmod(
            self._owed_pct.get(line, 0) + self._settings.sample_pct, 100
        )
        return due > 0

    def _may_write(self, size_bytes: int) -> bool:
        """Hold the mean rate down, but let a second's worth through at once."""
        now_s = time.monotonic()
        if self._paid_until_s > now_s + 1:
            return False
        cost_s = size_bytes / (self._settings.views_mb_per_s * BYTES_PER_MB)
        self._paid_until_s = max(self._paid_until_s, now_s) + cost_s
        return True

    def _write(self, item: tuple[Decision, Pixels]) -> None:
        decision, buffer = item
        try:
            write_views(self._state_dir, self._budget, decision.fruit, buffer)
        except OSError as error:
            self._gaps.note("views", error, decision.lot, decision.fruit.line)
