"""Where a belt is at any time, through its drifts and stops."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from hwsim.scenario import BeltDrift, BeltFault


class BeltTravel:
    """The speed changes linearly between knots, so position and its inverse have closed forms."""

    def __init__(self, speed_m_s: float, faults: Sequence[BeltFault]) -> None:
        edges_s = {
            edge_s + after_s
            for fault in faults
            for edge_s in (fault.start_s, fault.end_s)
            for after_s in (0, fault.ramp_s)
        }
        self._times_s = sorted(edges_s - {math.inf} | {0.0})
        self._speeds_m_s = [
            speed_m_s * math.prod(_factor(fault, at_s) for fault in faults)
            for at_s in self._times_s
        ]
        self._positions_m, self._slopes_m_s2 = [0.0], []
        for knot in range(len(self._times_s) - 1):
            span_s = self._times_s[knot + 1] - self._times_s[knot]
            first, last = self._speeds_m_s[knot : knot + 2]
            self._positions_m.append(self._positions_m[-1] + (first + last) / 2 * span_s)
            self._slopes_m_s2.append((last - first) / span_s)
        self._slopes_m_s2.append(0.0)

    def speed_m_s(self, at_s: float) -> float:
        knot, since_s = self._since_knot(at_s)
        return max(self._speeds_m_s[knot] + self._slopes_m_s2[knot] * since_s, 0.0)

    def position_m(self, at_s: float) -> float:
        knot, since_s = self._since_knot(at_s)
        mean_m_s = self._speeds_m_s[knot] + self._slopes_m_s2[knot] * since_s / 2
        return self._positions_m[knot] + mean_m_s * since_s

    def time_s(self, position_m: float) -> float:
        """Return when the belt passes a position. Every stop ends, so it always does."""
        knot = max(bisect_right(self._positions_m, position_m) - 1, 0)
        ahead_m, first_m_s = position_m - self._positions_m[knot], self._speeds_m_s[knot]
        last_m_s = math.sqrt(max(first_m_s**2 + 2 * self._slopes_m_s2[knot] * ahead_m, 0))
        return self._times_s[knot] + (ahead_m and 2 * ahead_m / (first_m_s + last_m_s))

    def _since_knot(self, at_s: float) -> tuple[int, float]:
        knot = max(bisect_right(self._times_s, at_s) - 1, 0)
        return knot, at_s - self._times_s[knot]


def _factor(fault: BeltFault, at_s: float) -> float:
    return fault.towards(fault.factor if isinstance(fault, BeltDrift) else 0.0, at_s)
