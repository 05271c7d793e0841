"""A graded fruit's air pulse: commanded just ahead, retimed with the belt, and then checked."""

from gradingd.config.machine import Machine
from gradingd.control.alarms import Alarms
from gradingd.control.jets import Pulse, plan_pulse, swept_by
from gradingd.control.outputs import Output, Reply
from gradingd.control.tracking import Fruit, Line
from gradingd.fruit import NS_PER_MS, NS_PER_S, ValveOutcome
from gradingd.protocol.events import Provisional
from gradingd.protocol.machine import CancelValve, ValveAck, ValveCommand, ValveReport

_TRANSIT_NS = NS_PER_MS  # the least that a message needs to reach the machine
_RETIME_NS = NS_PER_MS // 2  # a smaller change is within the valve's own jitter
_NEAR_ENOUGH_M = 0.01  # a pulse that is off by less is better than none
_ANSWER_NS = 500 * NS_PER_MS  # how long after a pulse we wait to hear of it
_MAX_UNANSWERED = 3
_SLOW_SIGMAS = 6
_LEAST_SLOW_MS = 3
_PRESSURE_ERROR = 0.15


class Valves:
    """Sets each fruit's `valve` outcome, and stops the feed when a valve cannot be trusted."""

    def __init__(self, machine: Machine, outputs: list[Output], alarms: Alarms) -> None:
        self._machine = machine
        self._outputs = outputs
        self._alarms = alarms

    def tend(self, fruit: Fruit, lane: int, now_ns: int) -> int | None:
        """Do what is due for a fruit that needs a jet. Return when to look again, if ever."""
        line, sent = fruit.line, fruit.pulse
        if sent and self.has_fired(fruit, now_ns):
            return self._await_answer(fruit, sent, now_ns)
        if not line.attached:
            if sent:
                return sent.fire_ns
            fruit.valve = ValveOutcome.CANCELLED
            return None
        pulse = plan_pulse(
            self._machine, lane, line.belt.motion, fruit.position_m, fruit.measurements
        )
        if sent:
            if (
                pulse
                and _will_do(sent, pulse, line, now_ns)
                and not self._is_crowded(fruit, lane, sent)
            ):
                return sent.fire_ns
            self.cancel(fruit)
        if pulse is None:
            return None
        if now_ns < pulse.send_ns:
            return pulse.send_ns
        if now_ns >= pulse.fire_ns - _TRANSIT_NS:
            fruit.valve = ValveOutcome.LATE
            return None
        if self._is_crowded(fruit, lane, pulse):
            fruit.valve = ValveOutcome.CROWDED
            return None
        fruit.pulse = pulse
        self._provide_for(fruit, ValveOutcome.UNCONFIRMED)
        command = ValveCommand(line.number, fruit.id.number, lane, pulse.fire_ns, pulse.length_ns)
        self._outputs.append(Reply(line.connection, command))
        return pulse.fire_ns

    def has_fired(self, fruit: Fruit, now_ns: int) -> bool:
        """Tell whether it is too late to take back a fruit's command."""
        return fruit.pulse is not None and now_ns >= fruit.pulse.fire_ns - _TRANSIT_NS

    def cancel(self, fruit: Fruit) -> None:
        """Take back a fruit's command, if it has one."""
        if fruit.pulse:
            fruit.pulse, fruit.acknowledged = None, False
            self._provide_for(fruit, ValveOutcome.CANCELLED)
            line = fruit.line
            self._outputs.append(Reply(line.connection, CancelValve(line.number, fruit.id.number)))

    def acknowledge(self, fruit: Fruit, ack: ValveAck) -> None:
        """Take the machine's answer, unless it is to a command that has been replaced."""
        if fruit.valve is None and fruit.pulse and fruit.pulse.fire_ns == ack.fire_ns:
            fruit.acknowledged = ack.accepted
            if not ack.accepted:
                fruit.valve = ValveOutcome.LATE

    def check(self, line: Line, report: ValveReport, now_ns: int) -> None:
        """Judge a valve by what its sensors saw, even if its fruit has been decided."""
        fruit = line.by_number.get(report.fruit)
        lane = fruit.verdict.lane if fruit and fruit.pulse and fruit.verdict else report.lane
        faults = [
            self._check_valve(line, lane, report, now_ns),
            self._check_air(line, report, now_ns),
        ]
        if fault := next(filter(None, faults), None):
            self._alarms.stop_feed(line, fault, now_ns)
        if fruit and fruit.pulse and fruit.valve is None:
            fruit.valve = ValveOutcome.FAULT if fault else ValveOutcome.CONFIRMED
            line.unanswered = 0

    def _provide_for(self, fruit: Fruit, outcome: ValveOutcome) -> None:
        assert fruit.verdict, "only graded fruit has a pulse"
        self._outputs.append(Provisional(fruit.record(fruit.verdict, outcome)))

    def _is_crowded(self, fruit: Fruit, lane: int, pulse: Pulse) -> bool:
        belt = fruit.line.belt
        air_ns = pulse.fire_ns + round(self._machine.jets[lane - 1].delay_ms * NS_PER_MS)
        sweep = swept_by(self._machine, lane, belt.motion, pulse, belt.error_m(air_ns))
        return fruit.line.touches_another(fruit, sweep)

    def _await_answer(self, fruit: Fruit, pulse: Pulse, now_ns: int) -> int | None:
        line = fruit.line
        if fruit.acknowledged and not line.hello.reports_valves:
            fruit.valve, line.unanswered = ValveOutcome.CONFIRMED, 0
            return None
        patience_ns = pulse.fire_ns + pulse.length_ns + _ANSWER_NS
        if line.attached and now_ns < patience_ns:
            return patience_ns
        fruit.valve = ValveOutcome.UNCONFIRMED
        if line.attached:
            line.unanswered += 1
            if line.unanswered >= _MAX_UNANSWERED:
                text = "The valves do not answer. Check the machine's program."
                self._alarms.stop_feed(line, text, now_ns)
        return None

    def _check_valve(self, line: Line, lane: int, report: ValveReport, now_ns: int) -> str | None:
        jet = self._machine.jets[lane - 1]
        name, valve = f"valve_{lane}", f"The valve of lane {lane}"
        if report.lane != lane:
            fault = f"The valve of lane {report.lane} answered for lane {lane}. Check the wiring."
        elif report.delay_ns is None:
            fault = f"{valve} did not open. Check it and its wiring."
        elif not report.closed:
            fault = f"{valve} is stuck open. Shut off its air, and free it."
        elif abs((delay_ms := report.delay_ns / NS_PER_MS) - jet.delay_ms) > max(
            _SLOW_SIGMAS * jet.jitter_ms, _LEAST_SLOW_MS
        ):
            fault = f"{valve} took {delay_ms:.1f} ms to open, not {jet.delay_ms:g}. Service it."
        else:
            self._alarms.clear(name, line.number, now_ns)
            return None
        self._alarms.latch(name, line.number, fault, now_ns)
        return fault

    def _check_air(self, line: Line, report: ValveReport, now_ns: int) -> str | None:
        if report.pressure_bar is None:
            return None
        wanted_bar, lanes = self._machine.jets[report.lane - 1].pressure_bar, self._machine.lanes
        share = report.pressure_bar / wanted_bar
        if abs(share - 1) <= _PRESSURE_ERROR:
            self._alarms.clear("pressure", line.number, now_ns)
            return None
        text = (
            f"The air supply is at {report.pressure_bar:.1f} bar, not {wanted_bar:g}. "
            "Check the compressor and the regulator."
        )
        self._alarms.latch("pressure", line.number, text, now_ns)
        # Pulses aim at the middle of a lane's speeds, and thrust goes with the pressure.
        pushed_m_s = share * (lanes.slowest_m_s + lanes.fastest_m_s) / 2
        return None if 1.1 * lanes.slowest_m_s <= pushed_m_s <= lanes.fastest_m_s / 1.1 else text


def _will_do(sent: Pulse, wanted: Pulse, line: Line, now_ns: int) -> bool:
    """Tell whether a command may stand, although the belt now asks for another."""
    off_ns = abs(wanted.fire_ns - sent.fire_ns)
    if now_ns < wanted.fire_ns - _TRANSIT_NS:
        return off_ns <= _RETIME_NS
    return off_ns / NS_PER_S * line.belt.motion.speed_m_s <= _NEAR_ENOUGH_M
