"""The running figures that the status shows."""

from collections import defaultdict, deque
from typing import NamedTuple

from gradingd.fruit import NS_PER_MS, NS_PER_S, lane_reached
from gradingd.protocol.events import UNKNOWN_LANE, Graded, LotCounts
from gradingd.protocol.stages import Checkpoint

_WINDOW_S = 5
_LATEST = 12


class Pace(NamedTuple):
    """One line over the last five seconds."""

    fruit_per_s: float
    least_slack_ms: float | None
    mean_slack_ms: float | None


class Tally:
    """Counts decisions."""

    def __init__(self, checkpoint: Checkpoint, default_lane: int) -> None:
        self.totals = checkpoint.totals
        self._default_lane = default_lane
        self._lots = {line: (lot, counts) for line, lot, counts in checkpoint.counts}
        self.latest: deque[Graded] = deque(maxlen=_LATEST)
        self._recent: defaultdict[int, deque[tuple[int, int | None]]] = defaultdict(deque)

    def add(self, graded: Graded, now_ns: int) -> None:
        """Count one decision."""
        decision, totals = graded.decision, self.totals
        verdict = decision.verdict
        lane = str(lane_reached(verdict.lane, decision.valve, self._default_lane) or UNKNOWN_LANE)
        lot = self.counts(decision.fruit.line, decision.lot)
        self._lots[decision.fruit.line] = (decision.lot, lot)
        totals.fruit += 1
        lot.fruit += 1
        for counts, key in (
            (lot.uninspected, verdict.reason.value)
            if verdict.grade is None
            else (lot.grades.setdefault(verdict.grade, {}), verdict.size or ""),
            (lot.lanes, lane),
            (totals.grades, verdict.grade),
            (totals.lanes, lane),
            (totals.reasons, verdict.reason.value),
            (totals.valves, decision.valve.value),
        ):
            if key is not None:
                counts[key] = counts.get(key, 0) + 1
        self.latest.appendleft(graded)
        self._window(decision.fruit.line, now_ns).append((now_ns, decision.slack_ns))

    def counts(self, line: int, lot: str | None) -> LotCounts:
        """Return what a line has sorted since it last changed to this lot."""
        counted = self._lots.get(line)
        return counted[1] if counted and counted[0] == lot else LotCounts()

    @property
    def all_counts(self) -> tuple[tuple[int, str | None, LotCounts], ...]:
        """Each line with its latest lot, and that lot's counts."""
        return tuple((line, lot, counts) for line, (lot, counts) in self._lots.items())

    def pace(self, line: int, now_ns: int) -> Pace:
        """Return a line's rate and slack."""
        recent = self._window(line, now_ns)
        slacks_ns = [slack_ns for _, slack_ns in recent if slack_ns is not None]
        if not slacks_ns:
            return Pace(len(recent) / _WINDOW_S, None, None)
        mean_ns = sum(slacks_ns) / len(slacks_ns)
        return Pace(len(recent) / _WINDOW_S, min(slacks_ns) / NS_PER_MS, mean_ns / NS_PER_MS)

    def _window(self, line: int, now_ns: int) -> deque[tuple[int, int | None]]:
        recent = self._recent[line]
        while recent and recent[0][0] <= now_ns - _WINDOW_S * NS_PER_S:
            recent.popleft()
        return recent
