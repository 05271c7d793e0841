"""What the machine's counters read, which is the truth unless a fault upsets them."""

import math
from collections.abc import Iterator
from itertools import count, pairwise

from gradingd.protocol.machine import BeltReport
from hwsim.rig import FIRST_TRIGGER_S, Rig
from hwsim.scenario import BadEncoder, CounterJump, CounterWrap

_READING_S = 0.01
_FIRST_WRAP_M = 5.0  # a counter starts anywhere, so let every run see it wrap


class Encoder:
    """One line's encoder."""

    def __init__(self, rig: Rig, line: int) -> None:
        self._rig, self._line, self._belt = rig, line, rig.belts[line]
        self._counter = rig.config.encoder
        self._faults = [
            fault
            for fault in rig.scenario.faults
            if isinstance(fault, BadEncoder) and rig.hits(fault, line)
        ]

    def reports(self, steady_s: float) -> Iterator[BeltReport]:
        """Yield reports for ever, every `steady_s` while the speed holds. Some may be silent."""
        last_m_s = None
        for reading in count():
            at_s = reading * _READING_S
            factors = (fault.speed for fault in self._faults if fault.acts(at_s, at_s))
            speed_m_s = self._belt.speed_m_s(at_s) * math.prod(factors)
            if speed_m_s != last_m_s or reading % round(steady_s / _READING_S) == 0:
                at_ns = self._rig.time_ns(at_s)
                yield BeltReport(self._line, at_ns, self._position_m(at_s), speed_m_s)
            last_m_s = speed_m_s

    def is_silent(self, at_s: float) -> bool:
        """Tell whether a report never leaves the machine."""
        return any(fault.silent and fault.acts(at_s, at_s) for fault in self._faults)

    def count(self, at_s: float) -> int:
        """Return what the counter reads."""
        counts = (self._position_m(at_s) - _FIRST_WRAP_M) * self._counter.counts_per_m
        return round(counts) % self._counter.wrap

    def reaches_s(self, target: int, now_s: float) -> float | None:
        """Return when the counter comes to a count: infinity for never, and None if it is past."""
        ahead = (target - self.count(now_s)) % self._counter.wrap
        if ahead > self._counter.wrap // 2:
            return None
        target_m = self._position_m(now_s) + ahead / self._counter.counts_per_m
        edges_s = {edge for one in self._faults for edge in (one.start_s, one.end_s)}
        ahead_s = sorted(edge for edge in edges_s | {math.inf} if edge > now_s)
        for first_s, last_s in pairwise([now_s, *ahead_s]):
            gearing = 1 + sum(f.position - 1 for f in self._faults if f.acts(first_s, first_s))
            if (left_m := target_m - self._position_m(first_s)) <= 0:
                return first_s
            if gearing > 0:
                at_s = self._belt.time_s(self._belt.position_m(first_s) + left_m / gearing)
                if at_s < last_s:
                    return at_s
        return math.inf

    def _position_m(self, at_s: float) -> float:
        true_m = self._belt.position_m
        return true_m(at_s) + sum(
            fault.jump_m
            + (fault.position - 1) * (true_m(min(at_s, fault.end_s)) - true_m(fault.start_s))
            for fault in self._faults
            if at_s >= fault.start_s
        )


def fruit_number(rig: Rig, line: int, place: int, at_s: float) -> int:
    """Return the number that the machine gives to the fruit or carrier at a place, from 1."""
    number = place + sum(jump.by for jump in rig.faults(CounterJump, line, at_s))
    for wrap in rig.scenario.faults:
        if isinstance(wrap, CounterWrap) and wrap.line in (None, line):
            before = round((wrap.start_s - FIRST_TRIGGER_S) * rig.config.belt.fruit_per_s)
            number = (number - 1 - before) % (1 << wrap.bits)
    return number
