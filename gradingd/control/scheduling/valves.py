"""A graded fruit's pulse: given a free lane, commanded, retimed with the belt, and awaited.

A command by time leaves just ahead of its pulse. One by position leaves as soon as it is known.
"""

from dataclasses import replace

from gradingd.control.ejectors.pulse import Pulse
from gradingd.control.outputs import Output, Reply
from gradingd.control.scheduling.alarms import Alarms
from gradingd.control.scheduling.tracking import Command, Fruit
from gradingd.fruit import NS_PER_MS, NS_PER_S, ValveOutcome, Verdict
from gradingd.protocol.events import Provisional
from gradingd.protocol.machine import CancelValve, Eject, ValveCommand

_RETIME_NS = NS_PER_MS // 2  # a smaller change is within the valve's own jitter
_NEAR_ENOUGH_M = 0.01  # a pulse that is off by less is better than none
_REVIEW_NS = 250 * NS_PER_MS  # until so long before it must be right, a position is left to stand
_ANSWER_NS = 500 * NS_PER_MS  # how long after a pulse we wait to hear of it
_MAX_UNANSWERED = 3


class Valves:
    """Sets each fruit's `valve` outcome, unless the machine's answers do."""

    def __init__(self, outputs: list[Output], alarms: Alarms) -> None:
        self._outputs = outputs
        self._alarms = alarms

    def tend(self, fruit: Fruit, verdict: Verdict, now_ns: int) -> int | None:
        """Do what is due for a fruit that needs an ejector. Return when to look again, if ever."""
        line, sent = fruit.line, fruit.command
        if sent:
            fire_ns = sent.fire_ns(line.belt.motion)
            if fire_ns is not None and now_ns >= fire_ns - line.transit_ns:
                return self._await_answer(fruit, fire_ns + sent.pulse.length_ns, now_ns)
            if not line.attached:
                return fire_ns
            if sent.lane not in line.full:
                if sent.count is not None:
                    if fire_ns is None:
                        return None
                    if now_ns < (review_ns := fire_ns - line.bank[sent.lane].lead_ns - _REVIEW_NS):
                        return review_ns
                if fire_ns is not None and self._will_do(fruit, sent, fire_ns, now_ns):
                    return fire_ns
            self.cancel(fruit)
        if not line.attached:
            fruit.valve = ValveOutcome.CANCELLED
            return None
        return self._choose_lane(fruit, verdict, now_ns)

    def has_fired(self, fruit: Fruit, now_ns: int) -> bool:
        """Tell whether it is too late to take back a fruit's command."""
        fire_ns = fruit.command.fire_ns(fruit.line.belt.motion) if fruit.command else None
        return fire_ns is not None and now_ns >= fire_ns - fruit.line.transit_ns

    def cancel(self, fruit: Fruit) -> None:
        """Take back a fruit's command, if it has one."""
        if fruit.command:
            fruit.command, fruit.acknowledged = None, False
            self._provide_for(fruit, ValveOutcome.CANCELLED)
            line = fruit.line
            self._outputs.append(Reply(line.connection, CancelValve(line.number, fruit.id.number)))

    def _choose_lane(self, fruit: Fruit, verdict: Verdict, now_ns: int) -> int | None:
        """Take the first of its lanes that is free and still ahead, or wait for one to be freed."""
        line, hope_ns, failure = fruit.line, now_ns, ValveOutcome.LATE
        for lane in fruit.grading.recipe.lanes_of(verdict):
            pulse = line.bank[lane].plan(line.belt.motion, fruit.position_m, fruit.measurements)
            if pulse is None:
                return None
            if lane in line.full:
                hope_ns, failure = max(hope_ns, pulse.send_ns), ValveOutcome.NO_OUTLET
            elif now_ns < pulse.fire_ns - line.transit_ns:
                return self._command(fruit, verdict, lane, pulse, now_ns)
        if hope_ns > now_ns:
            return hope_ns
        fruit.valve = failure
        return None

    def _command(
        self, fruit: Fruit, verdict: Verdict, lane: int, pulse: Pulse, now_ns: int
    ) -> int | None:
        line, is_early = fruit.line, now_ns < pulse.send_ns
        if is_early and not line.hello.encoder:
            return pulse.send_ns
        if self._is_crowded(fruit, lane, pulse):
            if is_early:  # its neighbour may yet be measured, and prove small
                return pulse.send_ns
            fruit.valve = ValveOutcome.CROWDED
            return None
        fire_m = line.belt.motion.position_at_m(pulse.fire_ns)
        count, own = line.belt.count_at(fire_m), (line.number, fruit.id.number, lane)
        if lane != verdict.lane:
            fruit.verdict = replace(verdict, lane=lane)
        fruit.command = Command(lane, pulse, fire_m, count)
        self._provide_for(fruit, ValveOutcome.UNCONFIRMED)
        if count is None:
            self._outputs.append(Reply(line.connection, ValveCommand(*own, *pulse[1:])))
            return pulse.fire_ns
        self._outputs.append(Reply(line.connection, Eject(*own, count, pulse.length_ns)))
        review_ns = pulse.send_ns - _REVIEW_NS
        return review_ns if now_ns < review_ns else pulse.fire_ns

    def _will_do(self, fruit: Fruit, sent: Command, fire_ns: int, now_ns: int) -> bool:
        """Tell whether a command may stand, although the belt may now ask for another."""
        line = fruit.line
        ejector, belt = line.bank[sent.lane], line.belt.motion
        wanted = ejector.plan(belt, fruit.position_m, fruit.measurements)
        if wanted is None or self._is_crowded(
            fruit, sent.lane, sent.pulse._replace(fire_ns=fire_ns)
        ):
            return False
        off_ns = abs(wanted.fire_ns - fire_ns)
        off_m = off_ns / NS_PER_S * belt.speed_m_s
        if now_ns >= wanted.fire_ns - line.transit_ns:
            return off_m <= _NEAR_ENOUGH_M
        return off_ns <= _RETIME_NS if sent.count is None else off_m <= ejector.tolerance_m

    def _provide_for(self, fruit: Fruit, outcome: ValveOutcome) -> None:
        assert fruit.verdict, "only graded fruit has a pulse"
        self._outputs.append(Provisional(fruit.record(fruit.verdict, outcome)))

    def _is_crowded(self, fruit: Fruit, lane: int, pulse: Pulse) -> bool:
        belt, ejector = fruit.line.belt, fruit.line.bank[lane]
        error_m = belt.error_m(pulse.fire_ns + ejector.delay_ns + pulse.length_ns)
        return fruit.line.touches_another(fruit, ejector.sweep(belt.motion, pulse, error_m))

    def _await_answer(self, fruit: Fruit, end_ns: int, now_ns: int) -> int | None:
        line = fruit.line
        if fruit.acknowledged and not line.hello.reports_valves:
            fruit.valve, line.unanswered = ValveOutcome.CONFIRMED, 0
            return None
        if line.attached and now_ns < end_ns + _ANSWER_NS:
            return end_ns + _ANSWER_NS
        fruit.valve = ValveOutcome.UNCONFIRMED
        if line.attached:
            line.unanswered += 1
            if line.unanswered >= _MAX_UNANSWERED:
                text = "The valves do not answer. Check the machine's program."
                self._alarms.stop_feed(line, text, now_ns)
        return None
