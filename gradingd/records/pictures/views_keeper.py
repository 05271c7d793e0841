"""Chooses the fruit whose views are kept, and writes them off the recorder's own thread."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradingd.capture.images import Pixels
from gradingd.config.records import Records
from gradingd.control.margin import Margin, margin
from gradingd.control.recipe import parse_recipe
from gradingd.fruit import Decision, Measurements, Reason
from gradingd.protocol.events import Graded, Handle, Rules
from gradingd.protocol.ring import Rings
from gradingd.records.backlog import Backlog
from gradingd.records.budget import BYTES_PER_MB, DiskBudget
from gradingd.records.file_names import views_name
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.kept import write_views
from gradingd.records.pictures.audit_sample import AuditSample

OVER_RATE = "records.views_mb_per_s was reached"
_LIMIT_BYTES = 32 << 20

_Store = Callable[[Decision, Pixels], None]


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
        self._sample = AuditSample(state_dir, settings, budget)
        self._margins: dict[object, Callable[[Measurements], Margin | None]] = {}
        self._paid_until_s = 0.0
        self._owed_pct: dict[int, float] = {}  # by line, so that the sample is even on each

    def add_rules(self, rules: Rules) -> None:
        """Learn the limits that later fruit may be near."""
        recipe = parse_recipe(rules.recipe_text, "the recipe", rules.taught, rules.default_lane)
        self._margins[rules.model_hash, rules.recipe_hash] = partial(
            margin, recipe, taught=rules.taught
        )

    def keep(self, graded: Graded) -> str | None:
        """Keep a fruit's views if they are wanted. Return their name if they go into `views/`."""
        decision, handle = graded.decision, graded.views
        if handle is None or not self._settings.budget_mb:
            return None
        if self._sample.admits(decision):
            self._queue(self._sample.write, decision, handle)
        if not self._wants(decision):
            return None
        if not self._may_write(handle.size):
            self._gaps.note("views", OVER_RATE, decision.lot, decision.fruit.line)
            return None
        return views_name(decision.fruit) if self._queue(self._store, decision, handle) else None

    def close(self, timeout_s: float) -> None:
        """Finish what there is time for."""
        for _, decision, _ in self._backlog.drain(timeout_s):
            self._gaps.note("views", TOO_SLOW, decision.lot, decision.fruit.line)

    def _queue(self, store: _Store, decision: Decision, handle: Handle) -> bool:
        buffer = self._rings.copy(handle) if self._backlog.has_room(handle.size) else None
        if buffer is None:
            self._gaps.note("views", TOO_SLOW, decision.lot, decision.fruit.line)
            return False
        return self._backlog.offer((store, decision, buffer), handle.size)

    def _wants(self, decision: Decision) -> bool:
        if self._settings.keep_downgraded and (
            decision.verdict.reason != Reason.SOUND or self._is_near_limit(decision)
        ):
            return True
        line = decision.fruit.line
        due, self._owed_pct[line] = divmod(
            self._owed_pct.get(line, 0) + self._settings.sample_pct, 100
        )
        return due > 0

    def _is_near_limit(self, decision: Decision) -> bool:
        margin_of = self._margins.get((decision.model_hash, decision.recipe_hash))
        found = margin_of(decision.measurements) if margin_of else None
        return found is not None and found.is_near

    def _may_write(self, size_bytes: int) -> bool:
        """Hold the mean rate down, but let a second's worth through at once."""
        now_s = time.monotonic()
        if self._paid_until_s > now_s + 1:
            return False
        cost_s = size_bytes / (self._settings.views_mb_per_s * BYTES_PER_MB)
        self._paid_until_s = max(self._paid_until_s, now_s) + cost_s
        return True

    def _store(self, decision: Decision, buffer: Pixels) -> None:
        write_views(self._state_dir, self._budget, decision.fruit, buffer)

    def _write(self, item: tuple[_Store, Decision, Pixels]) -> None:
        store, decision, buffer = item
        try:
            store(decision, buffer)
        except OSError as error:
            self._gaps.note("views", error, decision.lot, decision.fruit.line)
