"""The running figures that the status shows."""

from collections import defaultdict, deque
from typing import NamedTuple

from gradingd.fruit import NS_PER_MS, NS_PER_S, lane_reached
from gradingd.protocol.events import UNKNOWN_LANE, Graded, Totals

_WINDOW_S = 5
_LATEST = 12


class Pace(NamedTuple):
    """One line over the last five seconds."""

    fruit_per_s: float
    least_slack_ms: float | None
    mean_slack_ms: float | None


class Tally:
    """Counts decisions."""

    def __init__(self, totals: Totals, default_lane: int) -> None:
        self.totals = totals
        self._default_lane = default_lane
        self.latest: deque[Graded] = deque(maxlen=_LATEST)
        self._recent: defaultdict[int, deque[tuple[int, int | None]]] = defaultdict(deque)

    def add(self, graded: Graded, now_ns: int) -> None:
        """Count one decision."""
        decision, totals = graded.decision, self.totals
        verdict = decision.verdict
        lane = lane_reached(verdict.lane, decision.valve, self._default_lane)
        totals.fruit += 1
        for counts, key in (
            (totals.grades, verdict.grade),
            (totals.lanes, str(lane or UNKNOWN_LANE)),
            (totals.reasons, verdict.reason.value),
            (totals.valves, decision.valve.value),
        ):
            if key is not None:
                counts[key] = counts.get(key, 0) + 1
        self.latest.appendleft(graded)
        self._window(decision.fruit.line, now_ns).append((now_ns, decision.slack_ns))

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
