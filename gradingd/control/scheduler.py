"""The scheduler: a state machine for all lines, with no I/O and no clock of its own.

Tell it what has happened and when, then call `advance`, and send what that returns. It holds:

- Every trigger ends in exactly one decision, by the rules that were in force at that trigger.
- A jet fires only for a fruit that was fully inspected, in time, and clear of its neighbours.
- Every queue is bounded, and what is shed is counted.
"""

from collections import OrderedDict
from itertools import count

from gradingd.config.settings import Config
from gradingd.control.alarms import Alarms
from gradingd.control.dealer import Dealer
from gradingd.control.flight import Flight
from gradingd.control.lots import Lots
from gradingd.control.outputs import Output, Reply
from gradingd.control.tally import Tally
from gradingd.control.tracking import MAX_IN_FLIGHT, Fruit, Line, Picture
from gradingd.control.valves import Valves
from gradingd.control.watch import Watch
from gradingd.fruit import NS_PER_S, Decision, FruitId, Reason, ValveOutcome, Verdict
from gradingd.protocol.events import BeltRead, Gap, Graded, Handle, LineStatus, Notice, Value
from gradingd.protocol.jobs import Result, Spooled, Stage
from gradingd.protocol.machine import (
    MAX_FRAME_BYTES,
    VERSION,
    BeltReport,
    Decided,
    Frame,
    Goodbye,
    Hello,
    LineMessage,
    Trigger,
    ValveAck,
    ValveReport,
    Welcome,
)
from gradingd.protocol.stages import Checkpoint, Progress, Setup

_FUTURE_NS = NS_PER_S  # a later time stamp is from another clock
_EARLY_FRAME_NS = NS_PER_S  # how long a frame waits for its trigger
_MAX_EARLY_FRAMES = 1024
_LAST_TRIGGERS_NS = NS_PER_S  # fruit that was already on its way when the feed was stopped
_STOPPING = "The service is stopping."


class Scheduler:
    """`checkpoint` is the last one of a supervisor that died."""

    def __init__(self, config: Config, setup: Setup, checkpoint: Checkpoint | None = None) -> None:
        self._config = config
        self._resumed = checkpoint or Checkpoint(started_ns=0)
        self._outputs: list[Output] = []
        self.tally = Tally(self._resumed, config.default_lane)
        self.alarms = Alarms(self._outputs, self.tally.totals.shed)
        self.lots = Lots(setup, self._outputs)
        self._dealer = Dealer(self._outputs)
        self._valves = Valves(config, self._outputs, self.alarms)
        self._flight = Flight(config, self._outputs, self._dealer, self._valves, self._decide)
        self._lines: dict[int, Line] = {}  # the latest connection of each
        self._holders: dict[int, int] = {}  # the connection that each line has now
        self._watches: dict[int, Watch] = {}
        self._early: OrderedDict[FruitId, tuple[int, Frame, Handle | str | None]] = OrderedDict()
        self._keys = count()
        self._interrupted = {line: stop for line, _, stop in self._resumed.progress}
        self._closing_ns: int | None = None
        self._housekeeping_ns = 0

    @property
    def next_deadline_ns(self) -> int | None:
        """When `advance` must next be called for a fruit's sake, if nothing else happens."""
        return self._flight.next_wake_ns

    @property
    def is_behind(self) -> bool:
        """Whether work that decides a grade waits for a busy worker."""
        return self._dealer.is_behind

    def advance(self, now_ns: int) -> list[Output]:
        """Do what is due, and return all that there is to send."""
        self._flight.advance(now_ns)
        if now_ns >= self._housekeeping_ns:
            self._housekeeping_ns = now_ns + NS_PER_S // 10
            self.alarms.expire(now_ns)
            self._drop_early_frames(now_ns)
        outputs = self._outputs.copy()
        self._outputs.clear()
        return outputs

    # Machines

    def holder(self, line: int) -> int | None:
        """Return the connection that has a line."""
        return self._holders.get(line)

    def connect(self, connection: int, hello: Hello, now_ns: int) -> bool:
        """Answer a Hello, and tell whether it was accepted."""
        if refusal := self._refusal(hello):
            self.alarms.drop("refused", refusal, now_ns)
            self._outputs.append(Reply(connection, Goodbye(refusal)))
            return False
        numbers = tuple(dict.fromkeys(hello.lines))
        for number in numbers:
            chamber = hello.chamber or self._config.chamber_of(number)
            line = self._lines[number] = Line(connection, number, hello, chamber, self._config)
            self._holders[number] = connection
            self._watches[number] = Watch(line, self.alarms)
            self.alarms.clear_line(number, now_ns)
        self._outputs.append(Reply(connection, Welcome(connection)))
        self._log("connected", now_ns, connection=connection, lines=",".join(map(str, numbers)))
        if hello.lot is not None:
            self.lots.start(numbers, hello.lot, now_ns)
        return True

    def disconnect(self, connection: int, reason: str, now_ns: int) -> None:
        """Free a machine's lines. Its fruit is still decided, but no more jets are commanded."""
        self._log("disconnected", now_ns, connection=connection, reason=reason)
        for number in [line for line, holder in self._holders.items() if holder == connection]:
            del self._holders[number]
            self._interrupted.pop(number, None)
            self.alarms.clear("belt_stopped", number, now_ns)
            self._lines[number].detach(now_ns)
            self._tend_all(self._lines[number], now_ns)

    def handle(self, connection: int, message: LineMessage, now_ns: int) -> None:
        """Take one message from a connected machine."""
        if self._holders.get(message.line) != connection:
            text = f"A message for line {message.line}, which its Hello did not claim."
            self.alarms.drop("wrong_line", text, now_ns)
            return
        line = self._lines[message.line]
        match message:
            case Trigger():
                self._trigger(line, message, now_ns)
            case Frame():
                place = None if message.offset is None else line.hello.frame_file
                self._frame(line, message, place, now_ns)
            case BeltReport():
                self._belt(line, message, now_ns)
            case ValveAck():
                if fruit := line.by_number.get(message.fruit):
                    self._valves.acknowledge(fruit, message)
                    self._flight.tend(fruit, now_ns)
            case ValveReport():
                self._valve_report(line, message, now_ns)

    def handle_spooled(self, spooled: Spooled, now_ns: int) -> None:
        """Take a frame that came over the socket."""
        frame = spooled.frame
        if self._holders.get(frame.line) == frame.connection:
            self._frame(self._lines[frame.line], frame, spooled.pixels, now_ns)
        else:
            text = f"A frame for line {frame.line} from a connection that does not have it."
            self.alarms.drop("wrong_line", text, now_ns)

    # Workers

    def add_worker(self, name: str, stage: Stage) -> None:
        """Start dealing to a worker."""
        self._dealer.add_worker(name, stage)

    def remove_worker(self, name: str, now_ns: int) -> None:
        """Take back the jobs of a worker that has died."""
        for fruit in self._dealer.remove_worker(name):
            self._flight.retry(fruit, now_ns)

    def finish(self, worker: str, result: Result, now_ns: int) -> None:
        """Take a worker's result."""
        if fruit := self._dealer.take_back(worker, result.key, now_ns):
            self._flight.take_result(fruit, result, now_ns)

    # Starting, stopping and status

    def report_lost_fruit(self, now_ns: int) -> None:
        """Log the fruit that was in flight when the last supervisor died."""
        for line, first, stop in self._resumed.progress:
            self._gap(line, first, stop, "supervisor_restart", now_ns)

    def close(self, now_ns: int) -> None:
        """Stop every feed, and finish the fruit in flight."""
        if self._closing_ns is None:
            self._closing_ns = now_ns + _LAST_TRIGGERS_NS
            for number in self._holders:
                self._valves.stop_feeding(self._lines[number], _STOPPING)
                self._tend_all(self._lines[number], now_ns)

    def is_closed(self, now_ns: int) -> bool:
        """Tell whether, after `close`, nothing is left to wait for."""
        if self._closing_ns is None or self._flight.count:
            return False
        return not self._holders or now_ns >= self._closing_ns

    def checkpoint(self) -> Checkpoint:
        """Return what a successor would need to know."""
        progress = [Progress(line, stop, stop) for line, stop in self._interrupted.items()]
        for line in (self._lines[number] for number in self._holders):
            if (stop := line.next_number) is not None:
                first = line.in_flight[0].id.number if line.in_flight else stop
                progress.append(Progress(line.number, first, stop))
        return Checkpoint(
            self._resumed.started_ns,
            self.tally.totals,
            tuple(progress),
            self.alarms.standing,
            self.tally.all_counts,
        )

    def line_statuses(self, now_ns: int) -> tuple[LineStatus, ...]:
        """Describe every line that has been set up or fed."""
        statuses = []
        for number in sorted(self.lots.lines | self._lines.keys() or {1}):
            line = self._lines[number] if number in self._holders else None
            (rules, recipe), pace = self.lots.grading(number), self.tally.pace(number, now_ns)
            statuses.append(
                LineStatus(
                    line=number,
                    connected=line is not None,
                    lot=self.lots.lot(number),
                    model_hash=rules.model_hash,
                    recipe_hash=rules.recipe_hash,
                    fruit_per_s=pace.fruit_per_s,
                    in_flight=len(line.in_flight) if line else 0,
                    least_slack_ms=pace.least_slack_ms,
                    mean_slack_ms=pace.mean_slack_ms,
                    belt_m_s=line.belt.speed_m_s if line else None,
                    grades=tuple(grade.name for grade in recipe.grades),
                    sizes=recipe.sizes,
                    counts=self.tally.counts(number, self.lots.lot(number)),
                )
            )
        return tuple(statuses)

    def _refusal(self, hello: Hello) -> str | None:
        if hello.version != VERSION:
            return f"The machine speaks protocol version {hello.version}, but we speak {VERSION}."
        if self._closing_ns is not None:
            return _STOPPING
        for line in hello.lines:
            if line in self._holders:
                return f"Line {line} is already being fed. Use another line, or wait."
        return None

    def _trigger(self, line: Line, trigger: Trigger, now_ns: int) -> None:
        number = trigger.fruit
        if line.next_number is None:
            first = self._interrupted.pop(line.number, number)
            self._gap(line.number, first, number, "supervisor_restart", now_ns)
        elif number < line.next_number:
            text = f"A repeated trigger for fruit {number} of line {line.number}."
            self.alarms.drop("repeat", text, now_ns)
            return
        else:
            self._gap(line.number, line.next_number, number, "no_trigger", now_ns)
        if len(line.in_flight) >= MAX_IN_FLIGHT:
            self._flight.abandon(line.in_flight[0], Reason.OVERLOAD, now_ns)
        ahead = line.in_flight[-1] if line.in_flight else None
        clock_agrees = self._clock_agrees(line, trigger.at_ns, now_ns)
        at_ns = trigger.at_ns if clock_agrees else now_ns
        fruit = Fruit(
            FruitId(line.connection, line.number, number),
            next(self._keys),
            line,
            at_ns,
            line.belt.position_at_m(at_ns),
            self.lots.lot(line.number),
            self.lots.grading(line.number),
        )
        line.add(fruit)
        self._flight.count += 1
        if ahead and ahead.pulse:
            self._flight.tend(ahead, now_ns)  # its pulse could touch the newcomer
        early = self._early.pop(fruit.id, None)
        if not clock_agrees or (fruit.deadline_ns is not None and fruit.deadline_ns <= now_ns):
            self._flight.give_up(fruit, Reason.LATE, now_ns)
        elif self._closing_ns is not None and (now_ns >= self._closing_ns or line.stopped):
            self._flight.give_up(fruit, Reason.STOPPING, now_ns)
        else:
            self._flight.tend(fruit, now_ns)
            if early:
                self._frame(line, early[1], early[2], now_ns)

    def _frame(self, line: Line, frame: Frame, place: Handle | str | None, now_ns: int) -> None:
        fruit = line.by_number.get(frame.fruit)
        if fruit is None and frame.fruit >= (line.next_number or 0):
            # Frames have a socket of their own, so they can overtake their triggers.
            fruit_id = FruitId(line.connection, line.number, frame.fruit)
            self._early.setdefault(fruit_id, (now_ns, frame, place))
            self._drop_early_frames(now_ns)
        elif fruit is None or fruit.picture or not fruit.inspecting:
            text = f"A repeated or late frame for fruit {frame.fruit} of line {line.number}."
            self.alarms.drop("spare_frame", text, now_ns)
        elif place is None or not _fits(frame, line):
            self._flight.give_up(fruit, Reason.BAD_FRAME, now_ns)
        else:
            fruit.picture = Picture(frame, place)
            self._dealer.enqueue(fruit)

    def _drop_early_frames(self, now_ns: int) -> None:
        while self._early:
            fruit, (came_ns, _, _) = next(iter(self._early.items()))
            if len(self._early) <= _MAX_EARLY_FRAMES and now_ns - came_ns < _EARLY_FRAME_NS:
                return
            del self._early[fruit]
            text = f"A frame with no trigger, for fruit {fruit.number} of line {fruit.line}."
            self.alarms.drop("no_trigger", text, now_ns)

    def _belt(self, line: Line, report: BeltReport, now_ns: int) -> None:
        if self._clock_agrees(line, report.at_ns, now_ns):
            line.follow(report)
            if self._config.records.record_streams:
                self._outputs.append(BeltRead(line.connection, report))
            self._watches[line.number].see_belt(self._config.belt.speed_m_s, now_ns)
            self._tend_all(line, now_ns)

    def _valve_report(self, line: Line, report: ValveReport, now_ns: int) -> None:
        if report.lane >= self._config.default_lane:
            text = f"A valve report for lane {report.lane}, which has no jet."
            self.alarms.drop("malformed", text, now_ns)
            return
        self._valves.check(line, report, now_ns)
        if fruit := line.by_number.get(report.fruit):
            self._flight.tend(fruit, now_ns)

    def _clock_agrees(self, line: Line, at_ns: int, now_ns: int) -> bool:
        if at_ns > now_ns + _FUTURE_NS:
            text = "The machine's times lie in the future. Use this host's monotonic clock."
            self.alarms.flash("clock", line.number, text, now_ns)
            return False
        return True

    def _tend_all(self, line: Line, now_ns: int) -> None:
        # A shutdown cannot wait for a belt that may never move again.
        stranded = self._closing_ns is not None and line.stopped
        for fruit in tuple(line.in_flight):
            if stranded:
                self._flight.abandon(fruit, Reason.STOPPING, now_ns)
            else:
                self._flight.tend(fruit, now_ns)

    def _decide(self, fruit: Fruit, verdict: Verdict, valve: ValveOutcome, now_ns: int) -> None:
        rules, (connection, line, number, _) = fruit.grading.rules, fruit.id
        decision = Decision(
            fruit.id,
            fruit.lot,
            verdict,
            fruit.measurements,
            valve,
            fruit.slack_ns,
            rules.model_hash,
            rules.recipe_hash,
            fruit.picture.frame.source if fruit.picture else None,
        )
        graded = Graded(decision, fruit.trigger_ns, fruit.views)
        took_ns = None if fruit.graded_ns is None else fruit.graded_ns - fruit.trigger_ns
        decided = Decided(line, number, verdict.lane, verdict.grade, verdict.reason, valve, took_ns)
        self._outputs += (graded, Reply(connection, decided))
        self.tally.add(graded, now_ns)
        if fruit.line is self._lines[line]:
            self._watches[line].see_fruit(fruit, verdict, valve, now_ns)

    def _gap(self, line: int, first: int, stop: int, reason: str, now_ns: int) -> None:
        if first < stop:
            lot = self.lots.lot(line)
            self._outputs.append(Gap(now_ns, reason, stop - first, line, lot, first, stop - 1))

    def _log(self, event: str, now_ns: int, **fields: Value) -> None:
        self._outputs.append(Notice(now_ns, event, "info", fields))


def _fits(frame: Frame, line: Line) -> bool:
    if frame.layout == "photos":
        return frame.size_bytes <= MAX_FRAME_BYTES
    image, *others = frame.images
    return not others and (image.width, image.height) == (line.chamber.width, line.chamber.height)
