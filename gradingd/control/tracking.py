"""What the scheduler remembers of each line, and of each fruit on it."""

import math
from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from gradingd.config.chamber import Chamber
from gradingd.config.machine import Machine
from gradingd.control.belt import Belt
from gradingd.control.camera_watch import CameraWatch
from gradingd.control.jets import LONGEST_FRUIT_M, Pulse, Sweep, decision_deadline_ns
from gradingd.control.recipe import Recipe
from gradingd.fruit import NS_PER_S, Decision, FruitId, Measurements, ValveOutcome, Verdict
from gradingd.inspection import Inspection, Step
from gradingd.protocol.events import Graded, Handle, Rules
from gradingd.protocol.machine import Frame, Hello, Trigger

MAX_IN_FLIGHT = 1000  # on one line

_PASSED_M = 2.0  # so far beyond the last jet, a fruit is nobody's neighbour
_REMEMBERED_TRIGGERS = 128
_REUSE_NS = 2 * NS_PER_S  # a number that returns sooner could be given another fruit's frame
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

    @property
    def is_from_a_file(self) -> bool:
        """Whether its machine says that no camera took its picture just now."""
        return bool(self.line.hello.from_files and self.picture and self.picture.frame.source)

    def record(self, verdict: Verdict, valve: ValveOutcome) -> Graded:
        """Return its record, if it ends in this way."""
        decision = Decision(
            self.id,
            self.lot,
            verdict,
            self.measurements,
            valve,
            self.slack_ns,
            self.grading.rules.model_hash,
            self.grading.rules.recipe_hash,
            self.picture.frame.source if self.picture else None,
        )
        return Graded(decision, self.trigger_ns, self.views)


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
        self.belt = Belt(machine)
        self.camera = CameraWatch()
        self.known_from_m = -math.inf  # before this position, fruit may lie that we never saw
        self.triggers: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_TRIGGERS)  # number, time
        self.in_flight: deque[Fruit] = deque()  # in the order of the triggers
        self.by_number: dict[int, Fruit] = {}  # of namesakes, the first
        self.unanswered = 0  # valve commands in a row
        self.told_to_stop_ns: int | None = None
        self._machine = machine
        self._on_belt: list[Fruit] = []  # by position; a decided fruit is still a neighbour
        self._lap = 0

    def lap_of(self, trigger: Trigger) -> int:
        """Note a trigger, and return how often the numbers have now failed to rise."""
        self._lap += bool(self.triggers) and trigger.fruit <= self.triggers[-1][0]
        self.triggers.append((trigger.fruit, trigger.at_ns))
        return self._lap

    def has_lately_used(self, number: int, at_ns: int) -> bool:
        """Tell whether a message with this number might mean an earlier fruit."""
        for used, used_ns in reversed(self.triggers):
            if at_ns - used_ns > _REUSE_NS:
                break
            if used == number:
                return True
        return number in self.by_number

    def add(self, fruit: Fruit) -> None:
        """Put a fruit on the belt, and forget those that have passed the last jet."""
        self.in_flight.append(fruit)
        self.by_number.setdefault(fruit.id.number, fruit)
        self._set_deadline(fruit)
        passed_m = fruit.position_m - self._machine.jets[-1].distance_m - _PASSED_M
        passed = bisect_left(self._on_belt, passed_m, key=_position_m)
        del self._on_belt[: max(passed, len(self._on_belt) - 2 * MAX_IN_FLIGHT)]
        insort(self._on_belt, fruit, key=_position_m)

    def remove_first(self) -> None:
        """Take the oldest fruit out of flight."""
        fruit = self.in_flight.popleft()
        if self.by_number.get(fruit.id.number) is fruit:
            del self.by_number[fruit.id.number]

    def touches_another(self, fruit: Fruit, sweep: Sweep) -> bool:
        """Tell whether any fruit but this one reaches into a stretch of the belt."""
        first, stop = (
            bisect_left(self._on_belt, position_m, key=_position_m)
            for position_m in (sweep.first_m - LONGEST_FRUIT_M, sweep.last_m + LONGEST_FRUIT_M)
        )
        return any(
            other is not fruit and sweep.touches(other.position_m, other.measurements)
            for other in self._on_belt[first:stop]
        )

    def detach(self, now_ns: int) -> None:
        """Stop following the machine."""
        self.attached = False
        self.belt.run_on(now_ns)
        self.set_deadlines()

    def set_deadlines(self) -> None:
        """Work out again when each grade must be known, after the belt's motion has changed."""
        for fruit in self.in_flight:
            if fruit.inspecting:
                self._set_deadline(fruit)

    def _set_deadline(self, fruit: Fruit) -> None:
        fruit.deadline_ns = decision_deadline_ns(self._machine, self.belt.motion, fruit.position_m)
