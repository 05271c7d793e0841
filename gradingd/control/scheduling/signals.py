"""What a machine says of its belt, its carriers, its outlets and its own faults."""

from gradingd.config.settings import Config
from gradingd.control.outputs import Output
from gradingd.control.scheduling.alarms import BELT_STOPPED, Alarms
from gradingd.control.scheduling.flight import Flight
from gradingd.control.scheduling.following import Following
from gradingd.control.scheduling.intake import Intake
from gradingd.control.scheduling.tracking import Line
from gradingd.fruit import NS_PER_S, Reason
from gradingd.protocol.events import BeltRead
from gradingd.protocol.machine import BeltReport, EncoderReport, MachineFault, Trigger

_FUTURE_NS = NS_PER_S  # a later time stamp is from another clock
_BELT_DRIFT = 0.05
_STEADY = 0.02  # a change of speed that is too small to matter to commands by position
_MAX_FAULTS = 16


class Signals:
    """From `closing_ns` on, the service takes no more fruit."""

    def __init__(
        self,
        config: Config,
        outputs: list[Output],
        alarms: Alarms,
        intake: Intake,
        flight: Flight,
        following: Following,
    ) -> None:
        self.closing_ns: int | None = None
        self._config = config
        self._outputs = outputs
        self._alarms = alarms
        self._intake = intake
        self._flight = flight
        self._following = following

    def is_shut(self, line: Line, now_ns: int) -> bool:
        """Tell whether a fruit that comes now is too late for a service that is stopping."""
        return self.closing_ns is not None and (now_ns >= self.closing_ns or line.belt.stands)

    def trigger(self, line: Line, trigger: Trigger, now_ns: int) -> None:
        """Take a fruit or a carrier, and hold it against the encoder."""
        belt, at_ns = line.belt, trigger.at_ns
        if self._intake.is_repeat(line, trigger, now_ns):
            return
        # A chain never runs out of carriers, so a stop cannot wait for them.
        is_wanted = not (line.has_carriers and self.is_shut(line, now_ns))
        if not self._clock_agrees(line, at_ns, now_ns):
            if is_wanted:
                place = (now_ns, belt.motion.position_at_m(now_ns))
                self._intake.admit(line, trigger, place, Reason.LATE, now_ns)
            return
        position_m = belt.position_m(at_ns, trigger.count)
        is_placed = position_m is not None and (trigger.count is not None or not line.has_carriers)
        if position_m is None or not is_placed:
            position_m = belt.motion.position_at_m(at_ns)
            text = "A trigger's count does not fit its time. Check the encoder and the clock."
            self._alarms.flash("encoder", line.number, text, now_ns)
        if doubt := belt.see_trigger(trigger, position_m):
            self._lose_track(line, doubt, now_ns)
        if not is_wanted:
            return
        refusal = None if is_placed and belt.is_sure else Reason.UNTRACKED
        if self.is_shut(line, now_ns):
            refusal = Reason.STOPPING
        fruit = self._intake.admit(line, trigger, (at_ns, position_m), refusal, now_ns)
        if line.has_carriers and is_placed and trigger.count is not None:
            self._following.see_carrier(fruit, trigger.count, now_ns)

    def belt(self, line: Line, report: BeltReport | EncoderReport, now_ns: int) -> None:
        """Take a reading of the encoder."""
        if not self._clock_agrees(line, report.at_ns, now_ns):
            return
        doubt = line.belt.follow(report)
        if self._config.records.record_streams and line.hello.frames == "fruit":
            if isinstance(report, EncoderReport):
                report = BeltReport(line.number, *line.belt.motion)
            self._outputs.append(BeltRead(line.connection, report))
        if doubt:
            self._lose_track(line, doubt, now_ns)
        self._check_speed(line, now_ns)
        change_m_s = abs(line.belt.motion.speed_m_s - line.tended_m_s)
        if doubt or not line.hello.encoder or change_m_s >= _STEADY * line.tended_m_s:
            line.set_deadlines()
            self.tend_all(line, now_ns)

    def full_outlets(self, line: Line, lanes: frozenset[int], now_ns: int) -> None:
        """Find other lanes for the fruit that is bound for these."""
        if lanes != line.full:
            line.full = lanes
            self.tend_all(line, now_ns)

    def voided(self, line: Line, at_ns: int, now_ns: int) -> None:
        """Give up all the fruit of a machine that has forgotten its commands and its count."""
        for fruit in tuple(line.in_flight):
            self._flight.void(fruit, at_ns, now_ns)
        line.belt.start_anew()
        self._following.break_off(line)
        self._intake.resume(line, now_ns)
        text = "The machine restarted, and forgot its commands. Run that fruit again."
        self._alarms.flash("voided", line.number, text, now_ns)

    def fault(self, line: Line, fault: MachineFault, now_ns: int) -> None:
        """Raise or clear an alarm of the machine's own."""
        if not fault.text:
            if fault.name in line.faults:
                line.faults.remove(fault.name)
                self._alarms.clear(fault.name, line.number, now_ns)
            return
        if fault.name in line.faults or len(line.faults) < _MAX_FAULTS:
            line.faults.add(fault.name)
            self._alarms.hold(fault.name, line.number, fault.text, now_ns)
        self._alarms.stop_feed(line, fault.text, now_ns)

    def tend_all(self, line: Line, now_ns: int) -> None:
        """Look again at all the fruit of a line."""
        line.tended_m_s = line.belt.motion.speed_m_s
        # A shutdown cannot wait for a belt that may never move again.
        stranded = self.closing_ns is not None and line.belt.stands
        for fruit in tuple(line.in_flight):
            if stranded:
                self._flight.abandon(fruit, Reason.STOPPING, now_ns)
            else:
                self._flight.tend(fruit, now_ns)

    def _lose_track(self, line: Line, doubt: str, now_ns: int) -> None:
        text = f"{doubt} Check the encoder, its scale and its cable."
        self._alarms.flash("encoder", line.number, text, now_ns)
        self._alarms.stop_feed(line, text, now_ns)
        for fruit in tuple(line.in_flight):
            self._flight.refuse(fruit, Reason.UNTRACKED, now_ns)
        self._following.break_off(line)

    def _check_speed(self, line: Line, now_ns: int) -> None:
        speed_m_s, nominal_m_s = line.belt.motion.speed_m_s, self._config.belt.speed_m_s
        if line.belt.stands and line.belt.is_sure:
            self._alarms.hold(BELT_STOPPED, line.number, "The belt stands. Start it.", now_ns)
            return
        self._alarms.clear(BELT_STOPPED, line.number, now_ns)
        if line.belt.is_sure and abs(speed_m_s / nominal_m_s - 1) > _BELT_DRIFT:
            text = f"The belt runs at {speed_m_s:.2f} m/s, not {nominal_m_s:g}. Check its drive."
            self._alarms.flash("belt_speed", line.number, text, now_ns)

    def _clock_agrees(self, line: Line, at_ns: int, now_ns: int) -> bool:
        if at_ns > now_ns + _FUTURE_NS:
            text = "The machine's times lie in the future. Use this host's monotonic clock."
            self._alarms.flash("clock", line.number, text, now_ns)
            return False
        return True
