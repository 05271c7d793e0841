"""The belt, held against itself: its position against its speed, and both against the triggers."""

import math
from collections import deque

from gradingd.config.machine import LARGEST_FRUIT_M, Machine
from gradingd.control.jets import BeltMotion
from gradingd.fruit import NS_PER_S
from gradingd.protocol.machine import BeltReport

MAX_SLIP_M = LARGEST_FRUIT_M / 2  # on the way to the jets; with more, a pulse misses any fruit

_MAX_READINGS = 1024
_REGULAR_REPORTS = 20  # a machine that has sent so many is one that keeps reporting
_SILENCE_NS = NS_PER_S
_NEXT_REPORT_S = 0.15  # by then, a machine that keeps reporting has borne out a new speed
_STANDING_TRIGGERS = 3

# The feed's beat. Distances are in pitches, and a stride runs from one trigger to the next.
_STRIDES = 20
_LONGEST_STRIDE = 3
_ON_BEAT = 0.35
_LEAST_STRIDES = 4
_OFF_BEAT_COST = 5  # in strides on the beat, so that a feed with no beat never gains credit
_CREDIT = (-50, 30)


class Belt:
    """One line's belt. A method that returns a text has found the fruit's places in doubt."""

    def __init__(self, machine: Machine) -> None:
        self.motion = BeltMotion(0, 0.0, machine.belt.speed_m_s)
        self._slip_m = 0.0  # how far position and speed have parted, within one fruit's ride
        self._nominal_m_s = machine.belt.speed_m_s
        self._ride_m = machine.jets[-1].distance_m
        self._beat = _Beat(machine) if machine.belt.geared_feed else None
        self._report: BeltReport | None = None
        self._reports = 0
        self._speed_change_m_s = 0.0  # in the last report, which no position has borne out yet
        self._ran_back = False
        self._travels_m = deque([0.0], maxlen=_MAX_READINGS)  # by the speed, over the last ride
        self._slips_m = deque([0.0], maxlen=_MAX_READINGS)  # how far the position ran ahead of it
        self._proof_m = 0.0  # travel in agreement that is still wanted, after a doubt
        self._false_m_s: float | None = None  # a speed that the triggers have disproved
        self._trigger: tuple[int, float] | None = None  # the last one's time and position
        self._standing_triggers = 0

    @property
    def is_sure(self) -> bool:
        """Whether a fruit that comes now can be followed to the jets."""
        return self._proof_m <= 0

    @property
    def stands(self) -> bool:
        """Whether it is said to stand still."""
        return self.motion.time_at_ns(0) is None

    def error_m(self, at_ns: int) -> float:
        """Return how far off the position may be at a time, if a fault has only just begun."""
        ahead_s = abs(at_ns - self.motion.at_ns) / NS_PER_S
        return self._slip_m + (self._speed_change_m_s * ahead_s if ahead_s < _NEXT_REPORT_S else 0)

    def follow(self, report: BeltReport) -> str | None:
        """Take a reading of the encoder, unless we have a later one."""
        last = self._report
        if last and report.at_ns < last.at_ns:
            return None
        self._report, self._reports = report, self._reports + 1
        # An encoder's zero is arbitrary, so only its steps count.
        position_m, doubt = self.motion.position_at_m(report.at_ns), None
        if last:
            self._speed_change_m_s = abs(report.speed_m_s - last.speed_m_s)
            step_m = self._step_m(last, report)
            doubt = self._compare(step_m, last, report) or self._recall(report.speed_m_s)
            if not doubt:
                position_m = self.motion.position_m + step_m
        self.motion = BeltMotion(report.at_ns, position_m, report.speed_m_s)
        return doubt

    def see_trigger(self, at_ns: int) -> str | None:
        """Hold the encoder against a trigger. With no reports, there is nothing to doubt."""
        if self._report is None:
            return None
        position_m = self.motion.position_at_m(at_ns)
        last, self._trigger = self._trigger, (at_ns, position_m)
        self._standing_triggers = self._standing_triggers + 1 if self.stands else 0
        if self._standing_triggers >= _STANDING_TRIGGERS:
            return self._doubt("The encoder says that the belt stands, but fruit keeps coming.")
        silent_ns = at_ns - self._report.at_ns
        if self._reports >= _REGULAR_REPORTS and silent_ns > _SILENCE_NS:
            return self._doubt(f"The belt's reports ended {silent_ns / NS_PER_S:.0f} s ago.")
        if last and self._beat and self._beat.disproves(at_ns - last[0], position_m - last[1]):
            self._false_m_s = self.motion.speed_m_s
        return self._recall(self.motion.speed_m_s)

    def run_on(self, now_ns: int) -> None:
        """Assume the configured speed from now on, so that every fruit reaches its deadline."""
        self.motion = BeltMotion(now_ns, self.motion.position_at_m(now_ns), self._nominal_m_s)

    def forgive(self) -> None:
        """Believe the speed again, until the triggers disprove it anew."""
        self._false_m_s = None

    def _step_m(self, last: BeltReport, report: BeltReport) -> float:
        """Return the encoder's step. A counter may wrap, but not twice running."""
        step_m, ran_back = report.position_m - last.position_m, self._ran_back
        self._ran_back = step_m < -MAX_SLIP_M
        if self._ran_back and not ran_back:
            return last.speed_m_s * (report.at_ns - last.at_ns) / NS_PER_S
        return step_m

    def _compare(self, step_m: float, last: BeltReport, report: BeltReport) -> str | None:
        seconds = (report.at_ns - last.at_ns) / NS_PER_S
        least_m, most_m = sorted((last.speed_m_s * seconds, report.speed_m_s * seconds))
        travel_m = min(max(step_m, least_m), most_m)
        if not (step_m or travel_m):
            return None
        travels_m, slips_m = self._travels_m, self._slips_m
        travels_m.append(travels_m[-1] + travel_m)
        slips_m.append(slips_m[-1] + step_m - travel_m)
        while travels_m[-1] - travels_m[1] > self._ride_m:
            travels_m.popleft()
            slips_m.popleft()
        self._slip_m = max(slips_m) - min(slips_m)
        if self._slip_m <= MAX_SLIP_M:
            self._proof_m -= travel_m
            return None
        by_speed_m = travels_m[-1] - travels_m[0]
        by_position_m = by_speed_m + slips_m[-1] - slips_m[0]
        for readings in (travels_m, slips_m):
            readings.clear()
            readings.append(0.0)
        return self._doubt(
            f"The belt's position moved {by_position_m:.2f} m, "
            f"while its speed made it {by_speed_m:.2f} m."
        )

    def _recall(self, speed_m_s: float) -> str | None:
        """Keep doubting a disproved speed, until the reports come back to the configured one."""
        if self._false_m_s is None:
            return None
        if abs(speed_m_s - self._nominal_m_s) <= abs(speed_m_s - self._false_m_s):
            self.forgive()
            return None
        return self._doubt(
            f"The encoder says {speed_m_s:.2f} m/s, "
            f"but the feed keeps the beat of {self._nominal_m_s:g} m/s."
        )

    def _doubt(self, text: str) -> str:
        # Over two rides, even an error at the very limit shows again before a jet fires.
        self._proof_m = 2 * self._ride_m
        return text


class _Beat:
    """A feed that is geared to the belt lays fruit one pitch apart, however fast the belt runs.

    So if the triggers keep the beat of the configured speed, while the encoder puts them further
    apart or closer together, the encoder is wrong. Each fruit is a little off its place, but
    those errors cancel over a run of strides, and an error of scale adds up.
    """

    def __init__(self, machine: Machine) -> None:
        self._fruit_per_s = machine.belt.fruit_per_s
        self._pitch_m = machine.belt.pitch_m
        self._strides: deque[tuple[int, float, float]] = deque(maxlen=_STRIDES)
        self._credit = 0

    def disproves(self, interval_ns: int, spacing_m: float) -> bool:
        """Take one stride, as the clock and the encoder have it."""
        beats = interval_ns / NS_PER_S * self._fruit_per_s
        pitches = round(beats)
        if pitches > _LONGEST_STRIDE:
            return False
        if pitches < 1 or abs(beats - pitches) > _ON_BEAT:
            self._credit = max(self._credit - _OFF_BEAT_COST, _CREDIT[0])
            self._strides.clear()
            return False
        self._credit = min(self._credit + 1, _CREDIT[1])
        self._strides.append((pitches, beats - pitches, spacing_m / self._pitch_m - pitches))
        lengths, by_clock, by_encoder = zip(*self._strides, strict=True)
        # A belt that really runs at half speed keeps every second beat.
        if min(self._credit, lengths.count(1)) < max(_LEAST_STRIDES, len(lengths) // 2):
            return False
        scatter = math.hypot(*by_clock) / math.sqrt(len(lengths))
        if abs(sum(by_clock)) > _ON_BEAT or abs(sum(by_encoder)) < max(0.5, 6 * scatter):
            return False
        self._strides.clear()
        return True
