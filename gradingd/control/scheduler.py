"""The scheduler: a state machine for all lines, with no I/O and no clock of its own.

Tell it what has happened and when, then call `advance`, and send what that returns. It holds:

- Every trigger ends in exactly one decision, by the rules that were in force at that trigger,
  unless it was of a carrier that proves empty.
- An ejector fires only for a fruit that was fully inspected, in time, in a picture that can be
  believed, at a place on the belt that is sure, and clear of its neighbours.
- Every queue is bounded, and what is shed is counted.
"""

from dataclasses import replace

from gradingd.config.settings import Config
from gradingd.control.ejectors.bank import Bank
from gradingd.control.greeting import misfit
from gradingd.control.outputs import Output, Reply
from gradingd.control.scheduling.alarms import BELT_STOPPED, MACHINE_LOST, Alarms
from gradingd.control.scheduling.answers import Answers
from gradingd.control.scheduling.dealer import Dealer
from gradingd.control.scheduling.flight import Flight
from gradingd.control.scheduling.following import Following
from gradingd.control.scheduling.intake import Intake
from gradingd.control.scheduling.lots import Lots
from gradingd.control.scheduling.signals import Signals
from gradingd.control.scheduling.tracking import Fruit, Line
from gradingd.control.scheduling.valves import Valves
from gradingd.control.scheduling.watch import Watch
from gradingd.control.sensors.scale import BLANKS
from gradingd.control.tally import Tally
from gradingd.fruit import NS_PER_S, Reason, ValveOutcome, Verdict
from gradingd.hints import HINTS
from gradingd.protocol.events import Graded, Handle, LineStatus, Notice, Value
from gradingd.protocol.jobs import Result, Sighting, Spooled, Stage
from gradingd.protocol.machine import (
    BeltReport,
    CameraFrame,
    Decided,
    EjectAck,
    Empty,
    EncoderReport,
    EndOfFrames,
    Fired,
    Frame,
    FullOutlets,
    Goodbye,
    Hello,
    LineMessage,
    MachineFault,
    StopFeeding,
    Trigger,
    ValveAck,
    ValveReport,
    Voided,
    Weight,
    Welcome,
)
from gradingd.protocol.stages import Checkpoint, Setup

_LAST_TRIGGERS_NS = NS_PER_S  # fruit that was already on its way when the feed was stopped
_RETURN_NS = 5 * NS_PER_S  # for a machine to find a restarted supervisor
_STOPPING = "The service is stopping."
_RECORDED = (EncoderReport, Trigger, Weight, FullOutlets, Voided)


class Scheduler:
    """A supervisor that died leaves a `checkpoint`, and each `undecided` fruit's Provisional."""

    def __init__(
        self,
        config: Config,
        setup: Setup,
        checkpoint: Checkpoint | None = None,
        undecided: tuple[Graded, ...] = (),
    ) -> None:
        self._config = config
        self._resumed = checkpoint or Checkpoint(started_ns=0)
        self._undecided = undecided
        self._outputs: list[Output] = []
        self.tally = Tally(self._resumed.totals, config.default_lane)
        self.alarms = Alarms(self._outputs, self.tally.totals.shed)
        self.lots = Lots(setup, self._outputs)
        self._dealer = Dealer(self._outputs)
        self._bank = Bank(config)
        self._answers = Answers(config.lanes, self.alarms)
        valves = Valves(self._outputs, self.alarms)
        self._flight = Flight(config, self._outputs, self._dealer, valves, self._decide)
        self._intake = Intake(
            self._outputs, self.alarms, self.lots, self._flight, self._resumed.progress, undecided
        )
        self._following = Following(config, self._outputs, self.alarms, self.lots)
        self._signals = Signals(
            config, self._outputs, self.alarms, self._intake, self._flight, self._following
        )
        self._lines: dict[int, Line] = {}  # the latest connection of each
        self._holders: dict[int, int] = {}  # the connection that each line has now
        self._watches: dict[int, Watch] = {}
        self._roll_call_ns: int | None = None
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
            self._intake.drop_early_frames(now_ns)
            self._following.advance(now_ns)
            self._call_the_roll(now_ns)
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
            self.refuse(connection, refusal, now_ns)
            return False
        numbers = tuple(dict.fromkeys(hello.lines))
        for number in numbers:
            line = self._lines[number] = Line(connection, number, hello, self._config, self._bank)
            self._holders[number] = connection
            self._watches[number] = Watch(line, self.lots.lot(number), self.alarms)
            self._intake.open(line, now_ns)
            self.alarms.clear(MACHINE_LOST, number, now_ns)
        if hello.frames == "camera":
            self._following.open({number: self._lines[number] for number in numbers})
        self._outputs.append(Reply(connection, Welcome(connection, hello.version)))
        self._log("connected", now_ns, connection=connection, lines=",".join(map(str, numbers)))
        if hello.lot is not None:
            self.lots.start(numbers, hello.lot, now_ns)
        return True

    def refuse(self, connection: int, reason: str, now_ns: int) -> None:
        """Turn a Hello away."""
        self.alarms.drop("refused", reason, now_ns)
        self._outputs.append(Reply(connection, Goodbye(reason)))

    def note_absence(self, connection: int, how: str | None, now_ns: int) -> None:
        """Say how a machine has gone missing without a Goodbye, or with None that it is back."""
        for line in self._lines_of(connection):
            if how is None:
                self.alarms.clear(MACHINE_LOST, line.number, now_ns)
            elif self._signals.closing_ns is None:
                self._lose_machine(line.number, how, now_ns)

    def disconnect(self, connection: int, reason: str, now_ns: int) -> None:
        """Free a machine's lines. Its fruit is still decided, but no more of it is ejected."""
        self._log("disconnected", now_ns, connection=connection, reason=reason)
        for line in self._lines_of(connection):
            del self._holders[line.number]
            self._intake.interrupted.pop(line.number, None)
            for alarm in (BELT_STOPPED, *line.faults):
                self.alarms.clear(alarm, line.number, now_ns)
            self._following.close(line)
            line.detach(now_ns)
            self._signals.tend_all(line, now_ns)

    def handle(self, connection: int, message: LineMessage, now_ns: int) -> None:
        """Take one message from a connected machine."""
        if self._holders.get(message.line) != connection:
            text = f"A message for line {message.line}, which its Hello did not claim."
            self.alarms.drop("wrong_line", text, now_ns)
            return
        line = self._lines[message.line]
        if type(message) not in line.expected:
            text = f"A {type(message).__name__}, which does not go with its machine's Hello."
            self.alarms.drop("malformed", text, now_ns)
            return
        if self._config.records.record_streams and isinstance(message, _RECORDED):
            self._following.record(line, message)
        match message:
            case BeltReport() | EncoderReport():
                self._signals.belt(line, message, now_ns)
            case Frame() | CameraFrame():
                place = None if message.offset is None else line.hello.frame_file
                self._take_frame(line, message, place, now_ns)
            case Trigger():
                self._signals.trigger(line, message, now_ns)
            case Weight():
                if (fruit := line.by_number.get(message.fruit)) and fruit.awaits_weight:
                    self._flight.weigh(fruit, message.gross_g, now_ns)
            case ValveAck() | EjectAck() | Fired() | ValveReport():
                self._answer(line, message, now_ns)
            case FullOutlets():
                self._signals.full_outlets(line, frozenset(message.lanes), now_ns)
            case Voided():
                self._signals.voided(line, message.at_ns, now_ns)
            case MachineFault():
                self._signals.fault(line, message, now_ns)
            case EndOfFrames():
                self._following.end(line)

    def handle_spooled(self, spooled: Spooled, now_ns: int) -> None:
        """Take a frame that came over the socket."""
        frame = spooled.frame
        if self._holders.get(frame.line) == frame.connection and (
            type(frame) in (line := self._lines[frame.line]).expected
        ):
            self._take_frame(line, frame, spooled.pixels, now_ns)
        else:
            text = f"A frame for line {frame.line} from a connection that does not have it."
            self.alarms.drop("wrong_line", text, now_ns)

    # Workers

    def add_worker(self, name: str, stage: Stage) -> None:
        """Start dealing to a worker."""
        self._dealer.add_worker(name, stage)
        if stage is Stage.CAMERA:
            self._following.add_worker(name)

    def remove_worker(self, name: str, now_ns: int) -> None:
        """Take back the jobs of a worker that has died."""
        self._following.remove_worker(name)
        for fruit in self._dealer.remove_worker(name):
            self._flight.retry(fruit, now_ns)

    def finish(self, worker: str, result: Result, now_ns: int) -> None:
        """Take a worker's result."""
        if result.key < 0:
            for sighted in self._following.take_result(worker, result, now_ns):
                self._sight(*sighted, now_ns)
        elif fruit := self._dealer.take_back(worker, result.key, now_ns):
            self._flight.take_result(fruit, self._checked(fruit, result, now_ns), now_ns)

    # Starting, stopping and status

    def resume(self, now_ns: int) -> None:
        """Take over what a predecessor left: its alarms, and the fruit that it never decided."""
        self.alarms.restore(self._resumed.alarms, now_ns)
        for graded in self._undecided:
            self._outputs.append(graded)
            self.tally.add(graded, now_ns)
        for line in self._intake.interrupted:
            self.alarms.flash("restart", line, HINTS[Reason.RESTART], now_ns)
        self._roll_call_ns = now_ns + _RETURN_NS

    def acknowledge(self, now_ns: int) -> None:
        """Clear the alarms that wait for a person. A fault that lasts raises its alarm again."""
        self.alarms.acknowledge(now_ns)
        for number, line in self._lines.items():
            line.belt.forgive()
            line.scale.accept()
            self._watches[number].accept_light()

    def close(self, now_ns: int) -> None:
        """Stop every feed, and finish the fruit in flight."""
        if self._signals.closing_ns is None:
            self._signals.closing_ns = now_ns + _LAST_TRIGGERS_NS
            for number, connection in self._holders.items():
                self._outputs.append(Reply(connection, StopFeeding(number, _STOPPING)))
                self._signals.tend_all(self._lines[number], now_ns)

    def is_closed(self, now_ns: int) -> bool:
        """Tell whether, after `close`, nothing is left to wait for."""
        if self._signals.closing_ns is None or self._flight.count:
            return False
        return not self._holders or now_ns >= self._signals.closing_ns

    def checkpoint(self) -> Checkpoint:
        """Return what a successor would need to know."""
        connected = {line: self._intake.progress(self._lines[line]) for line in self._holders}
        progress = tuple((self._intake.interrupted | connected).values())
        return Checkpoint(
            self._resumed.started_ns, self.tally.totals, progress, self.alarms.standing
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
                    belt_m_s=line.belt.motion.speed_m_s if line else None,
                    grades=tuple(grade.name for grade in recipe.grades),
                    sizes=recipe.sizes,
                )
            )
        return tuple(statuses)

    def _refusal(self, hello: Hello) -> str | None:
        if refusal := misfit(hello, self._config):
            return refusal
        if self._signals.closing_ns is not None:
            return _STOPPING
        for line in hello.lines:
            if line in self._holders:
                return f"Line {line} is already being fed. Use another line, or wait."
        return None

    def _lines_of(self, connection: int) -> list[Line]:
        return [self._lines[line] for line, holder in self._holders.items() if holder == connection]

    def _call_the_roll(self, now_ns: int) -> None:
        if self._roll_call_ns is not None and now_ns >= self._roll_call_ns:
            self._roll_call_ns = None
            for line in self._intake.interrupted.keys() - self._holders.keys():
                self._lose_machine(line, "did not return after a restart", now_ns)

    def _lose_machine(self, line: int, how: str, now_ns: int) -> None:
        text = f"The machine {how}. Check its program, and start it again."
        self.alarms.latch(MACHINE_LOST, line, text, now_ns)

    def _answer(
        self, line: Line, answer: ValveAck | EjectAck | Fired | ValveReport, now_ns: int
    ) -> None:
        fruit = line.by_number.get(answer.fruit)
        if isinstance(answer, ValveAck | EjectAck):
            if fruit:
                self._answers.acknowledge(fruit, answer)
        elif answer.lane >= self._config.default_lane:
            text = f"A valve report for lane {answer.lane}, which has no valve."
            self.alarms.drop("malformed", text, now_ns)
        elif isinstance(answer, ValveReport):
            self._answers.check(line, answer, now_ns)
        elif fruit:
            self._answers.fired(line, fruit, answer, now_ns)
        if fruit:
            self._flight.tend(fruit, now_ns)

    def _take_frame(
        self, line: Line, frame: Frame | CameraFrame, place: Handle | str | None, now_ns: int
    ) -> None:
        if isinstance(frame, Frame):
            self._intake.take_frame(line, frame, place, now_ns)
        else:
            self._following.take_frame(line, frame, place, now_ns)

    def _sight(self, line: Line, fruit: Fruit | None, sighting: Sighting, now_ns: int) -> None:
        unfit = sighting.inspection.unfit
        if fruit and unfit and unfit in BLANKS:
            if unfit is not Reason.NO_FRUIT and line.attached:
                self._watches[line.number].see_blindness(unfit, now_ns)
            self._flight.sight_nothing(fruit, unfit, now_ns)
        elif fruit or not self._signals.is_shut(line, now_ns):
            fruit = fruit or self._intake.count_in(line, now_ns)
            fruit.box, fruit.frames = sighting.box, sighting.frames
            result = Result(fruit.key, sighting.inspection, sighting.views, look=sighting.look)
            self._flight.sight(fruit, self._checked(fruit, result, now_ns), now_ns)

    def _checked(self, fruit: Fruit, result: Result, now_ns: int) -> Result:
        """Hold a camera's picture against the earlier ones of its line."""
        if (look := result.look) and result.inspection and not fruit.is_from_a_file:
            if unfit := fruit.line.camera.check(look):
                result = replace(result, inspection=replace(result.inspection, unfit=unfit))
            if fruit.line.attached:
                self._watches[fruit.line.number].see_picture(fruit, look, unfit, now_ns)
        return result

    def _decide(self, fruit: Fruit, verdict: Verdict, valve: ValveOutcome, now_ns: int) -> None:
        line = fruit.line
        if fruit.empty:
            self._outputs.append(Reply(line.connection, Empty(line.number, fruit.id.number)))
            if line.attached:
                self._watches[line.number].see_empty(now_ns)
            return
        graded = fruit.record(verdict, valve)
        took_ns = None if fruit.graded_ns is None else fruit.graded_ns - fruit.trigger_ns
        decided = Decided.of(line.number, fruit.id.number, verdict, valve, took_ns)
        self._outputs += (graded, Reply(line.connection, decided))
        self.tally.add(graded, now_ns)
        if line is self._lines[line.number]:
            self._watches[line.number].see(fruit, verdict, valve, now_ns)

    def _log(self, event: str, now_ns: int, **fields: Value) -> None:
        self._outputs.append(Notice(now_ns, event, "info", fields))
