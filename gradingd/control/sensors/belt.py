"""The belt, held against itself: its position against its speed, and both against the triggers."""

from collections import deque
from typing import NamedTuple

from gradingd.config.machine import LARGEST_FRUIT_M, Encoder, Machine
from gradingd.control.sensors.beat import Beat
from gradingd.control.sensors.encoder import travel_m
from gradingd.control.sensors.strides import Strides
from gradingd.fruit import NS_PER_S
from gradingd.protocol.machine import BeltReport, EncoderReport, Trigger

MAX_SLIP_M = LARGEST_FRUIT_M / 2  # on the way to the jets; with more, a pulse misses any fruit

_MAX_READINGS = 1024
_REGULAR_REPORTS = 20  # a machine that has sent so many is one that keeps reporting
_SILENCE_NS = NS_PER_S
_NEXT_REPORT_S = 0.15  # by then, a machine that keeps reporting has borne out a new speed
_STANDING_TRIGGERS = 3
_STANDSTILL_M_S = 0.01
_RECALLED_READINGS = 256
_STAMP_ERROR_S = 0.025  # of the time that a machine gives with a count

_Reading = BeltReport | EncoderReport


class BeltMotion(NamedTuple):
    """The belt as it was last reported."""

    at_ns: int
    position_m: float
    speed_m_s: float

    def time_at_ns(self, position_m: float) -> int | None:
        """Return when the belt is at a position, if it keeps its speed."""
        if self.speed_m_s < _STANDSTILL_M_S:
            return None
        return self.at_ns + round((position_m - self.position_m) / self.speed_m_s * NS_PER_S)

    def position_at_m(self, at_ns: int) -> float:
        """Return where the belt is at a time, if it keeps its speed."""
        return self.position_m + self.speed_m_s * (at_ns - self.at_ns) / NS_PER_S


class Belt:
    """One line's belt. A method that returns a text has found the fruit's places in doubt.

    With an `encoder` it is read in counts, and with a `pitch_m` its triggers are carriers.
    """

    def __init__(self, machine: Machine, encoder: Encoder | None, pitch_m: float | None) -> None:
        self.motion = BeltMotion(0, 0.0, machine.belt.speed_m_s)
        self._odometer = self.motion  # by the speeds alone, which a late time stamp hardly moves
        self._slip_m = 0.0  # how far position and speed have parted, within one fruit's ride
        self._nominal_m_s = machine.belt.speed_m_s
        self._ride_m = machine.ejectors[-1].distance_m
        self._beat = Beat(machine) if machine.belt.geared_feed and not pitch_m else None
        self._strides = Strides(pitch_m, self._ride_m) if pitch_m else None
        self._encoder = encoder
        self._count: int | None = None  # at `motion`
        self._motions: deque[BeltMotion] = deque(maxlen=_RECALLED_READINGS)
        self._report: _Reading | None = None
        self._reports = 0
        self._speed_change_m_s = 0.0  # in the last report, which no position has borne out yet
        self._ran_back = False
        self._travels_m = deque([0.0], maxlen=_MAX_READINGS)  # by the speed, over the last ride
        self._slips_m = deque([0.0], maxlen=_MAX_READINGS)  # how far the position ran ahead of it
        self._proof_m = 0.0  # travel in agreement that is still wanted, after a doubt
        self._false_m_s: float | None = None  # a speed that the triggers have disproved
        self._trigger: tuple[int, float, int] | None = None  # the last: time, position, number
        self._standing_triggers = 0

    @property
    def is_sure(self) -> bool:
        """Whether a fruit that comes now can be followed to the jets."""
        return self._proof_m <= 0 and not (self._encoder and self._count is None)

    @property
    def stands(self) -> bool:
        """Whether it is said to stand still."""
        return self.motion.time_at_ns(0) is None

    def error_m(self, at_ns: int) -> float:
        """Return how far off the position may be at a time, if a fault has only just begun."""
        ahead_s = abs(at_ns - self.motion.at_ns) / NS_PER_S
        unproved_m = self._speed_change_m_s * ahead_s if ahead_s < _NEXT_REPORT_S else 0.0
        if self._strides:
            by_triggers_m = self._strides.error_m(at_ns, self._odometer.position_at_m(at_ns))
            unproved_m = max(unproved_m, by_triggers_m)
        return self._slip_m + unproved_m

    def position_m(self, at_ns: int, count: int | None) -> float | None:
        """Return where the belt was at a time and its count, or None if the two disagree."""
        if count is None or self._encoder is None or self._count is None:
            return self.motion.position_at_m(at_ns)
        position_m = self.motion.position_m + travel_m(self._encoder, self._count, count)
        for then in reversed(self._motions):
            if then.at_ns <= at_ns:
                break
        leeway_m = max(MAX_SLIP_M, _STAMP_ERROR_S * then.speed_m_s)
        return position_m if abs(position_m - then.position_at_m(at_ns)) <= leeway_m else None

    def count_at(self, position_m: float) -> int | None:
        """Return what the encoder will count at a position, if it is read in counts."""
        if self._encoder is None or self._count is None:
            return None
        ahead = round((position_m - self.motion.position_m) * self._encoder.counts_per_m)
        return (self._count + ahead) % self._encoder.wrap

    def follow(self, report: _Reading) -> str | None:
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
        odometer_m = self._odometer.position_at_m(report.at_ns)
        self._odometer = BeltMotion(report.at_ns, odometer_m, report.speed_m_s)
        if self._strides and self.stands:
            self._strides.stand()
        if isinstance(report, EncoderReport):
            self._count = report.count
            self._motions.append(self.motion)
        return doubt

    def see_trigger(self, trigger: Trigger, position_m: float) -> str | None:
        """Hold the encoder against a trigger. With no reports, there is nothing to doubt."""
        if self._report is None:
            return None
        at_ns = trigger.at_ns
        last, self._trigger = self._trigger, (at_ns, position_m, trigger.fruit)
        # A trigger that was held up may come from before the belt stopped.
        stands = self.stands and not (last and position_m - last[1] > MAX_SLIP_M)
        self._standing_triggers = self._standing_triggers + 1 if stands else 0
        if self._standing_triggers >= _STANDING_TRIGGERS:
            return self._doubt("The encoder says that the belt stands, but fruit keeps coming.")
        silent_ns = at_ns - self._report.at_ns
        if self._reports >= _REGULAR_REPORTS and silent_ns > _SILENCE_NS:
            return self._doubt(f"The belt's reports ended {silent_ns / NS_PER_S:.0f} s ago.")
        if last and self._beat and self._beat.disproves(at_ns - last[0], position_m - last[1]):
            self._false_m_s = self.motion.speed_m_s
        odometer_m = self._odometer.position_at_m(at_ns)
        if self._strides and last:
            stride = (position_m - last[1], trigger.fruit - last[2])
            if self._strides.disproves(at_ns, odometer_m, *stride):
                return self._doubt("The encoder does not put the carriers one pitch apart.")
        elif self._strides:
            self._strides.start(at_ns, odometer_m)
        return self._recall(self.motion.speed_m_s)

    def start_anew(self) -> None:
        """Forget the encoder's readings, because its counter has been set back."""
        self._report = self._count = self._trigger = None
        self._motions.clear()

    def run_on(self, now_ns: int) -> None:
        """Assume the configured speed from now on, so that every fruit reaches its deadline."""
        self.motion = BeltMotion(now_ns, self.motion.position_at_m(now_ns), self._nominal_m_s)
        self._count = None

    def forgive(self) -> None:
        """Believe the speed again, until the triggers disprove it anew."""
        self._false_m_s = None

    def _step_m(self, last: _Reading, report: _Reading) -> float:
        """Return the encoder's step. A position may wrap undeclared, but not twice running."""
        if isinstance(last, EncoderReport) or isinstance(report, EncoderReport):
            assert self._encoder and isinstance(report, EncoderReport) and self._count is not None
            return travel_m(self._encoder, self._count, report.count)
        step_m, ran_back = report.position_m - last.position_m, self._ran_back
        self._ran_back = step_m < -MAX_SLIP_M
        if self._ran_back and not ran_back:
            return last.speed_m_s * (report.at_ns - last.at_ns) / NS_PER_S
        return step_m

    def _compare(self, step_m: float, last: _Reading, report: _Reading) -> str | None:
        seconds = (report.at_ns - last.at_ns) / NS_PER_S
        least_m, most_m = sorted((last.speed_m_s * seconds, report.speed_m_s * seconds))
        moved_m = min(max(step_m, least_m), most_m)
        if not (step_m or moved_m):
            return None
        travels_m, slips_m = self._travels_m, self._slips_m
        travels_m.append(travels_m[-1] + moved_m)
        slips_m.append(slips_m[-1] + step_m - moved_m)
        while travels_m[-1] - travels_m[1] > self._ride_m:
            travels_m.popleft()
            slips_m.popleft()
        self._slip_m = max(slips_m) - min(slips_m)
        if self._slip_m <= MAX_SLIP_M:
            self._proof_m -= moved_m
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
