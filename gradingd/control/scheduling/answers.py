"""What a machine says of our commands, and what that shows of its valves and cups."""

from gradingd.config.machine import Lanes
from gradingd.control.scheduling.alarms import Alarms
from gradingd.control.scheduling.tracking import Fruit, Line
from gradingd.control.sensors.encoder import travel_m
from gradingd.fruit import NS_PER_MS, ValveOutcome
from gradingd.protocol.machine import EjectAck, Fired, ValveAck, ValveReport

_SLOW_SIGMAS = 6
_LEAST_SLOW_MS = 3
_PRESSURE_ERROR = 0.15
_MISPLACED_M = 0.02
_STUCK_IN_A_ROW = 3  # at one outlet: then it is the solenoid, and not the cups


class Answers:
    """Sets a fruit's `valve` outcome, and stops the feed when an ejector cannot be trusted."""

    def __init__(self, lanes: Lanes, alarms: Alarms) -> None:
        self._lanes = lanes
        self._alarms = alarms

    def acknowledge(self, fruit: Fruit, ack: ValveAck | EjectAck) -> None:
        """Take the machine's answer, unless it is to a command that has been replaced."""
        if fruit.valve or not (sent := fruit.command):
            return
        if isinstance(ack, EjectAck):
            is_to_it = ack.count == sent.count  # a queue can be voided, so only Fired confirms
        elif is_to_it := sent.count is None and ack.fire_ns == sent.pulse.fire_ns:
            fruit.acknowledged = ack.accepted
        if is_to_it and not ack.accepted:
            fruit.valve = ValveOutcome.LATE

    def check(self, line: Line, report: ValveReport, now_ns: int) -> None:
        """Judge a valve by what its sensors saw, even if its fruit has been decided."""
        fruit = line.by_number.get(report.fruit)
        lane = fruit.command.lane if fruit and fruit.command else report.lane
        faults = [
            self._check_valve(line, lane, report, now_ns),
            self._check_air(line, report, now_ns),
        ]
        if fault := next(filter(None, faults), None):
            self._alarms.stop_feed(line, fault, now_ns)
        if fruit and fruit.command and fruit.valve is None:
            line.unanswered = 0
            if fault:
                fruit.valve = ValveOutcome.FAULT
            elif fruit.command.count is None or fruit.acknowledged:
                fruit.valve = ValveOutcome.CONFIRMED
            else:
                fruit.sensed = True

    def fired(self, line: Line, fruit: Fruit, fired: Fired, now_ns: int) -> None:
        """Hold what a machine fired against what it was told, by position."""
        sent, encoder = fruit.command, line.hello.encoder
        if fired.count is None or encoder is None:
            if sent and sent.lane == fired.lane and fruit.valve is None:
                fruit.valve, line.unanswered = ValveOutcome.CANCELLED, 0
        elif (
            sent is None
            or sent.count is None
            or sent.lane != fired.lane
            or abs(travel_m(encoder, sent.count, fired.count)) > _MISPLACED_M
        ):
            text = (
                f"Lane {fired.lane} was fired, but not as commanded. Check the machine's program."
            )
            self._alarms.latch("misfired", line.number, text, now_ns)
            self._alarms.stop_feed(line, text, now_ns)
            fruit.valve = ValveOutcome.FAULT
        elif fired.stuck:
            self._stuck(line, fruit, fired.lane, now_ns)
            fruit.valve, line.unanswered = ValveOutcome.STUCK, 0
        else:
            line.stuck.pop(fired.lane, None)
            fruit.acknowledged = True
            is_open = fruit.valve in (None, ValveOutcome.UNCONFIRMED)
            if is_open and (fruit.sensed or not line.hello.reports_valves):
                fruit.valve, line.unanswered = ValveOutcome.CONFIRMED, 0

    def _stuck(self, line: Line, fruit: Fruit, lane: int, now_ns: int) -> None:
        cup = "A cup" if fruit.cup is None else f"Cup {fruit.cup}"
        text = f"{cup} did not tip at outlet {lane}, so its fruit goes round. Free it."
        self._alarms.latch("stuck_cup", line.number, text, now_ns)
        line.stuck[lane] += 1
        if line.stuck[lane] >= _STUCK_IN_A_ROW:
            text = f"No cup tips at outlet {lane}. Check its solenoid and its wiring."
            self._alarms.latch(f"valve_{lane}", line.number, text, now_ns)
            self._alarms.stop_feed(line, text, now_ns)

    def _check_valve(self, line: Line, lane: int, report: ValveReport, now_ns: int) -> str | None:
        jet = line.bank[lane]
        name, valve = f"valve_{lane}", f"The valve of lane {lane}"
        if report.lane != lane:
            fault = f"The valve of lane {report.lane} answered for lane {lane}. Check the wiring."
        elif report.delay_ns is None:
            fault = f"{valve} did not open. Check it and its wiring."
        elif not report.closed:
            fault = f"{valve} is stuck open. Shut off its air, and free it."
        elif abs((delay_ms := report.delay_ns / NS_PER_MS) - jet.delay_ns / NS_PER_MS) > max(
            _SLOW_SIGMAS * jet.jitter_ms, _LEAST_SLOW_MS
        ):
            usual_ms = jet.delay_ns / NS_PER_MS
            fault = f"{valve} took {delay_ms:.1f} ms to open, not {usual_ms:g}. Service it."
        else:
            self._alarms.clear(name, line.number, now_ns)
            return None
        self._alarms.latch(name, line.number, fault, now_ns)
        return fault

    def _check_air(self, line: Line, report: ValveReport, now_ns: int) -> str | None:
        wanted_bar, lanes = line.bank[report.lane].pressure_bar, self._lanes
        if report.pressure_bar is None or wanted_bar is None:
            return None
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
