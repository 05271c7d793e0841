"""Triggers become fruit, and frames find their fruit, whatever a machine does with its numbers."""

import math
from collections import OrderedDict
from itertools import count

from gradingd.config.machine import LARGEST_FRUIT_M, MAX_FRUIT_PER_S
from gradingd.control.outputs import Output, Reply
from gradingd.control.scheduling.alarms import Alarms
from gradingd.control.scheduling.flight import Flight
from gradingd.control.scheduling.lots import Lots
from gradingd.control.scheduling.tracking import MAX_IN_FLIGHT, Fruit, Line, Picture
from gradingd.fruit import NS_PER_S, FruitId, Reason, ValveOutcome
from gradingd.protocol.events import Gap, Graded, Handle, Notice, Value
from gradingd.protocol.machine import MAX_FRAME_BYTES, Decided, Empty, Frame, Trigger
from gradingd.protocol.stages import Progress

_EARLY_FRAME_NS = NS_PER_S  # how long a frame waits for its trigger
_MAX_EARLY_FRAMES = 1024
_CLEARANCE_M = 2 * LARGEST_FRUIT_M  # behind a fruit that may have passed during a restart

_Place = Handle | str | None


class Intake:
    """`interrupted` says how far a supervisor that died had come, and `undecided` what it left."""

    def __init__(
        self,
        outputs: list[Output],
        alarms: Alarms,
        lots: Lots,
        flight: Flight,
        interrupted: tuple[Progress, ...],
        undecided: tuple[Graded, ...],
    ) -> None:
        self.interrupted = {progress.line: progress for progress in interrupted}
        self._outputs = outputs
        self._alarms = alarms
        self._lots = lots
        self._flight = flight
        self._inherited = {
            (graded.decision.fruit.line, graded.trigger_ns): graded.decision for graded in undecided
        }
        self._early: OrderedDict[tuple[Line, int], tuple[int, Frame, _Place]] = OrderedDict()
        self._keys = count()

    def open(self, line: Line, now_ns: int) -> None:
        """Start on a line that a machine has claimed."""
        if line.number in self.interrupted and line.hello.ejects:
            self.resume(line, now_ns)

    def resume(self, line: Line, now_ns: int) -> None:
        """Go on with a line on which fruit may have passed unseen until now."""
        line.known_from_m = line.belt.motion.position_at_m(now_ns) + _CLEARANCE_M

    def progress(self, line: Line) -> Progress:
        """Return a connected line's last trigger."""
        if line.triggers:
            return Progress(line.number, *line.triggers[-1])
        return self.interrupted.get(line.number, Progress(line.number))

    def is_repeat(self, line: Line, trigger: Trigger, now_ns: int) -> bool:
        """Tell whether this very trigger has come before. Answer it if our predecessor had it."""
        if (trigger.fruit, trigger.at_ns) in line.triggers:
            text = f"A repeated trigger for fruit {trigger.fruit} of line {line.number}."
            self._alarms.drop("repeat", text, now_ns)
            return True
        last = self.interrupted.get(line.number)
        if last is None or last.trigger_ns is None or trigger.at_ns > last.trigger_ns:
            return False
        verdict = self._lots.grading(line.number).recipe.no_grade(Reason.RESTART)
        valve = ValveOutcome.NONE
        if decision := self._inherited.pop((line.number, trigger.at_ns), None):
            verdict, valve = decision.verdict, decision.valve
        elif line.has_carriers:
            self._outputs.append(Reply(line.connection, Empty(line.number, trigger.fruit)))
            return True
        decided = Decided.of(line.number, trigger.fruit, verdict, valve, None)
        self._outputs.append(Reply(line.connection, decided))
        return True

    def admit(
        self,
        line: Line,
        trigger: Trigger,
        place: tuple[int, float],
        refusal: Reason | None,
        now_ns: int,
    ) -> Fruit:
        """Make a fruit of a trigger, whose time by our clock and position are its `place`."""
        number, flight, (at_ns, position_m) = trigger.fruit, self._flight, place
        self._account_for_jump(line, trigger, now_ns)
        if len(line.in_flight) >= MAX_IN_FLIGHT:
            flight.abandon(line.in_flight[0], Reason.OVERLOAD, now_ns)
        if line.has_carriers:
            self._give_up_stale_carrier(line, now_ns)
        if position_m < line.known_from_m:
            refusal = Reason.RESTART
        elif line.has_lately_used(number, at_ns):
            refusal = refusal or Reason.SAME_NUMBER
        if namesake := line.by_number.get(number):
            flight.refuse(namesake, Reason.SAME_NUMBER, now_ns)  # it may have the other's frame
        fruit = Fruit(
            FruitId(line.connection, line.number, number, line.lap_of(trigger)),
            next(self._keys),
            line,
            at_ns,
            position_m,
            self._lots.lot(line.number),
            self._lots.grading(line.number),
            unseen=line.has_carriers,
            cup=trigger.cup,
            awaits_weight=line.hello.weighs,
        )
        early = self._early.pop((line, number), None)
        flight.launch(fruit, refusal, now_ns)
        if early and fruit.inspecting:
            self.take_frame(line, early[1], early[2], now_ns)
        return fruit

    def count_in(self, line: Line, now_ns: int) -> Fruit:
        """Make the next fruit of a line that has no triggers."""
        trigger = Trigger(line.number, line.triggers[-1][0] + 1 if line.triggers else 1, now_ns)
        place = (now_ns, line.belt.motion.position_at_m(now_ns))
        return self.admit(line, trigger, place, None, now_ns)

    def take_frame(self, line: Line, frame: Frame, place: _Place, now_ns: int) -> None:
        """Give a frame to its fruit. There is no place if its pixels could not be kept."""
        fruit = line.by_number.get(frame.fruit)
        if fruit is None and not line.has_lately_used(frame.fruit, now_ns):
            # Frames have a socket of their own, so they can overtake their triggers.
            self._early.setdefault((line, frame.fruit), (now_ns, frame, place))
            self.drop_early_frames(now_ns)
        elif fruit is None or fruit.picture or fruit.unseen or not fruit.inspecting:
            text = f"A repeated or late frame for fruit {frame.fruit} of line {line.number}."
            self._alarms.drop("spare_frame", text, now_ns)
        elif place is None or not _fits(frame, line):
            self._flight.give_up(fruit, Reason.BAD_FRAME, now_ns)
        else:
            self._flight.inspect(fruit, Picture(frame, place))

    def drop_early_frames(self, now_ns: int) -> None:
        """Drop the frames whose triggers have not come."""
        while self._early:
            (line, number), (came_ns, _, _) = next(iter(self._early.items()))
            if len(self._early) <= _MAX_EARLY_FRAMES and now_ns - came_ns < _EARLY_FRAME_NS:
                return
            del self._early[line, number]
            text = f"A frame with no trigger, for fruit {number} of line {line.number}."
            self._alarms.drop("no_trigger", text, now_ns)

    def _give_up_stale_carrier(self, line: Line, now_ns: int) -> None:
        """An encoder that is stuck brings no deadline, so the carriers behind must."""
        behind = math.ceil(line.bank[1].distance_m / line.pitch_m)
        if len(line.in_flight) > behind and (fruit := line.in_flight[-1 - behind]).inspecting:
            self._flight.give_up(fruit, Reason.UNTRACKED, now_ns)

    def _account_for_jump(self, line: Line, trigger: Trigger, now_ns: int) -> None:
        """Skipped numbers are lost fruit, if so much can have passed in the time."""
        _, last, last_ns = self.progress(line)
        if last is None or last_ns is None or trigger.fruit <= last + 1:
            return
        skipped = trigger.fruit - last - 1
        if skipped <= 1 + MAX_FRUIT_PER_S * (trigger.at_ns - last_ns) / NS_PER_S:
            cause = "no_trigger" if line.triggers else "supervisor_restart"
            where = (line.number, self._lots.lot(line.number), last + 1, trigger.fruit - 1)
            self._outputs.append(Gap(now_ns, cause, skipped, *where))
        else:
            fields: dict[str, Value] = {"line": line.number, "last": last, "next": trigger.fruit}
            self._outputs.append(Notice(now_ns, "renumbered", "warning", fields))


def _fits(frame: Frame, line: Line) -> bool:
    if frame.layout == "photos":
        return frame.size_bytes <= MAX_FRAME_BYTES
    image, *others = frame.images
    return not others and (image.width, image.height) == (line.chamber.width, line.chamber.height)
