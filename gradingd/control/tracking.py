"""What the scheduler remembers of each line, and of each fruit on it."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from gradingd.config.chamber import Chamber
from gradingd.config.machine import Machine
from gradingd.control.jets import BeltMotion, Pulse, decision_deadline_ns
from gradingd.control.recipe import Recipe
from gradingd.fruit import FruitId, Measurements, ValveOutcome, Verdict
from gradingd.inspection import Inspection, Step
from gradingd.protocol.events import Handle, Rules
from gradingd.protocol.machine import BeltReport, Frame, Hello

MAX_IN_FLIGHT = 1000  # on one line

_NEIGHBOURHOOD_M = 0.5  # no pulse reaches further from its own fruit
_ENCODER_RESET_M = 0.1  # a belt never runs backwards so far
_UNMEASURED = Measurements()
_position_m = attrgetter("position_m")


class Grading(NamedTuple):
    """Rules, with their recipe ready for use."""

    rules: Rules
    recipe: Recipe


class Picture(NamedTuple):
    """A frame, and where the camera finds it."""

    frame: Frame
    place: Handle | str


@dataclass(slots=True, eq=False)
class Fruit:
    """One fruit, from its trigger to its decision."""

    id: FruitId
    key: int  # its name in jobs, and its place among all triggers
    line: "Line"
    trigger_ns: int
    position_m: float  # the belt's, at the trigger
    lot: str | None
    grading: Grading
    deadline_ns: int | None = None  # None while the belt stands
    wake_ns: int | None = None

    picture: Picture | None = None
    views: Handle | None = None
    inspection: Inspection | None = None
    inspecting: bool = True  # more steps are wanted, for its grade or only for the record
    step: Step | None = None  # the next or current one; None is view extraction
    dealt_ns: dict[Step | None, int] = field(default_factory=dict)
    crashes: int = 0

    verdict: Verdict | None = None
    graded_ns: int | None = None
    slack_ns: int | None = None

    pulse: Pulse | None = None  # as commanded
    acknowledged: bool = False
    valve: ValveOutcome | None = None

    @property
    def measurements(self) -> Measurements:
        """What is known of it so far."""
        return self.inspection.measurements if self.inspection else _UNMEASURED


class Line:
    """One line for the length of one connection: its belt, and the fruit on it."""

    def __init__(
        self, connection: int, number: int, hello: Hello, chamber: Chamber, machine: Machine
    ) -> None:
        self.connection = connection
        self.number = number
        self.hello = hello
        self.chamber = chamber
        self.chamber_json = chamber.model_dump_json()
        self.attached = True  # False once no command can be trusted to reach a valve in time
        self.belt = BeltMotion(0, 0.0, machine.belt.speed_m_s)
        self.next_number: int | None = None
        self.in_flight: deque[Fruit] = deque()  # in the order of the triggers
        self.by_number: dict[int, Fruit] = {}
        self.unanswered = 0  # valve commands in a row
        self._machine = machine
        self._on_belt: list[Fruit] = []  # by position; a decided fruit is still a neighbour
        self._report: BeltReport | None = None
        self._encoder_zero_m = 0.0

    def add(self, fruit: Fruit) -> None:
        """Put a fruit on the belt, and forget those that have passed the last jet."""
        self.in_flight.append(fruit)
        self.by_number[fruit.id.number] = fruit
        self.next_number = fruit.id.number + 1
        self.set_deadline(fruit)
        passed_m = fruit.position_m - self._machine.jets[-1].distance_m - _NEIGHBOURHOOD_M
        passed = bisect_left(self._on_belt, passed_m, key=_position_m)
        del self._on_belt[: max(passed, len(self._on_belt) - 2 * MAX_IN_FLIGHT)]
        insort(self._on_belt, fruit, key=_position_m)

    def remove_first(self) -> Fruit:
        """Take the oldest fruit out of flight."""
        return self.by_number.pop(self.in_flight.popleft().id.number)

    def neighbours(self, fruit: Fruit) -> Iterator[Fruit]:
        """Yield the fruit near one, working outwards on either side."""
        on_belt = self._on_belt
        place = bisect_left(on_belt, fruit.position_m, key=_position_m)
        for side in (range(place - 1, -1, -1), range(place, len(on_belt))):
            for index in side:
                other = on_belt[index]
                if abs(other.position_m - fruit.position_m) > _NEIGHBOURHOOD_M:
                    break
                if other is not fruit:
                    yield other

    def follow(self, report: BeltReport) -> None:
        """Take a reading of the belt's encoder, unless we have a later one."""
        last = self._report
        if last and report.at_ns < last.at_ns:
            return
        if last is None or report.position_m < last.position_m - _ENCODER_RESET_M:
            # An encoder's zero is arbitrary and its counter may wrap, but the fruit stays put.
            self._encoder_zero_m = self.belt.position_at_m(report.at_ns) - report.position_m
        self._report = report
        self._move(report.at_ns, report.position_m + self._encoder_zero_m, report.speed_m_s)

    def detach(self, now_ns: int) -> None:
        """Stop following the machine. A belt that runs on in our minds brings every deadline."""
        self.attached = False
        self._move(now_ns, self.belt.position_at_m(now_ns), self._machine.belt.speed_m_s)

    @property
    def stopped(self) -> bool:
        """Whether the belt stands still."""
        return self.belt.time_at_ns(0) is None

    def set_deadline(self, fruit: Fruit) -> None:
        """Work out when a fruit's grade must be known."""
        fruit.deadline_ns = decision_deadline_ns(self._machine, self.belt, fruit.position_m)

    def _move(self, at_ns: int, position_m: float, speed_m_s: float) -> None:
        self.belt = BeltMotion(at_ns, position_m, speed_m_s)
        for fruit in self.in_flight:
            if fruit.inspecting:
                self.set_deadline(fruit)
