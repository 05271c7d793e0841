"""Either machine as the grader meets it, in real or virtual time. No I/O: it is given the time."""

from collections import deque
from collections.abc import Iterator

from gradingd.protocol.machine import (
    BeltReport,
    CancelValve,
    Decided,
    Eject,
    EjectAck,
    Empty,
    EncoderReport,
    Fired,
    FullOutlets,
    Hello,
    StopFeeding,
    ToMachine,
    Trigger,
    ValveAck,
    ValveCommand,
    ValveReport,
    Weight,
)
from hwsim.mirrors.impeller import Impeller
from hwsim.mirrors.sorter import Sorter
from hwsim.rig import Carried, Landing, Launch, Outlets, Rig, Shot
from hwsim.rollers.chain import Chain
from hwsim.rollers.cups import Cups
from hwsim.scoring.score import Score

Coming = Launch | BeltReport | Carried | Shot | EncoderReport | Outlets
Sensed = ValveReport | Weight | Fired


def feed_of(rig: Rig) -> Impeller | Chain:
    """Return the part of a machine that brings fruit past the camera."""
    return Chain(rig) if rig.cameras else Impeller(rig)


def sorter_of(rig: Rig, fixed_pulse_s: float | None = None) -> Sorter | Cups:
    """Return the part that takes it to the lanes."""
    return Cups(rig) if rig.cameras else Sorter(rig, fixed_pulse_s)


def hello_of(rig: Rig) -> Hello:
    """Return how a machine introduces itself."""
    if rig.cameras:
        return Hello(rig.lines, 2, encoder=rig.config.encoder, frames="camera", weighs=True)
    return Hello(rig.lines, reports_valves=True)


class Conveyor:
    """Releases the feed's events when they are due, works the sorter, and keeps the score."""

    def __init__(self, sorter: Sorter | Cups, score: Score) -> None:
        self._sorter = sorter
        self._score = score
        self._coming: deque[Coming] = deque()
        self._unlanded = 0

    @property
    def next_ns(self) -> int | None:
        """When something next happens."""
        times_ns = (self._sorter.next_ns, self._coming[0].at_ns if self._coming else None)
        return min((at_ns for at_ns in times_ns if at_ns is not None), default=None)

    @property
    def is_empty(self) -> bool:
        """Whether all the fruit that we know of has landed."""
        return not self._unlanded

    def expect(self, event: Coming) -> None:
        """Take the feed's next event, ahead of its time."""
        self._coming.append(event)
        self._unlanded += isinstance(event, Launch | Carried) and bool(event.held)

    def advance(
        self, now_ns: int
    ) -> Iterator[Launch | Shot | Trigger | BeltReport | EncoderReport | FullOutlets | Sensed]:
        """Yield the messages for the grader. A launch or a shot stands for its frame."""
        while self._coming and self._coming[0].at_ns <= now_ns:
            event = self._coming.popleft()
            if isinstance(event, Launch | Carried):
                self._take(event)
                yield event.trigger
            if isinstance(event, Outlets):
                yield FullOutlets(event.line, event.full)
            elif not isinstance(event, Carried):
                yield event
        yield from self.sort(now_ns)

    def sort(self, now_ns: int) -> Iterator[Sensed]:
        """Move only the fruit that is already past the camera."""
        for outcome in self._sorter.advance(now_ns):
            if isinstance(outcome, Landing):
                self._unlanded -= 1
                self._score.note(outcome)
            else:
                yield outcome

    def handle(self, message: ToMachine, now_ns: int) -> ValveAck | EjectAck | None:
        """Take a message from the grader, after `advance`. The caller stops the feed."""
        match message:
            case ValveCommand() | CancelValve():
                return self._sorter.handle(message, now_ns)
            case Eject() if isinstance(self._sorter, Cups):
                return self._sorter.handle(message, now_ns)
            case Decided() | Empty():
                self._score.note(message)
            case StopFeeding(line, reason):
                self._score.feed_stops.setdefault(line, reason)
        return None

    def _take(self, event: Launch | Carried) -> None:
        if event.held:
            self._score.note(event)
        match self._sorter, event:
            case Sorter() as jets, Launch() as launch:
                jets.take(launch)
            case Cups() as cups, Carried() as carried:
                cups.take(carried)
