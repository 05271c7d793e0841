"""The machine as the grader meets it, in real or virtual time. No I/O: it is given the time."""

from collections import deque
from collections.abc import Iterator

from gradingd.protocol.machine import (
    BeltReport,
    CancelValve,
    Decided,
    StopFeeding,
    ToMachine,
    Trigger,
    ValveAck,
    ValveCommand,
    ValveReport,
)
from hwsim.mirrors.sorter import Sorter
from hwsim.rig import Landing, Launch
from hwsim.score import Score


class Conveyor:
    """Releases the impeller's events when they are due, works the sorter, and keeps the score."""

    def __init__(self, sorter: Sorter, score: Score) -> None:
        self._sorter = sorter
        self._score = score
        self._coming: deque[Launch | BeltReport] = deque()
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

    def expect(self, event: Launch | BeltReport) -> None:
        """Take the impeller's next event, ahead of its time."""
        self._coming.append(event)
        self._unlanded += isinstance(event, Launch)

    def advance(self, now_ns: int) -> Iterator[Trigger | Launch | BeltReport | ValveReport]:
        """Yield the messages for the grader. After each trigger comes its launch, for the frame."""
        while self._coming and self._coming[0].at_ns <= now_ns:
            event = self._coming.popleft()
            if isinstance(event, Launch):
                self._score.note(event)
                self._sorter.handle(event, now_ns)
                yield Trigger(event.line, event.fruit, event.at_ns)
            yield event
        yield from self.sort(now_ns)

    def sort(self, now_ns: int) -> Iterator[ValveReport]:
        """Move only the fruit that is already on the belt."""
        for outcome in self._sorter.advance(now_ns):
            if isinstance(outcome, Landing):
                self._unlanded -= 1
                self._score.note(outcome)
            else:
                yield outcome

    def handle(self, message: ToMachine, now_ns: int) -> ValveAck | None:
        """Take a message from the grader, after `advance`. The caller stops the impeller."""
        match message:
            case ValveCommand() | CancelValve():
                return self._sorter.handle(message, now_ns)
            case Decided():
                self._score.note(message)
            case StopFeeding(line, reason):
                self._score.feed_stops.setdefault(line, reason)
        return None
