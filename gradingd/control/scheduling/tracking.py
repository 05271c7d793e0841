"""What the scheduler remembers of each line, and of each fruit on it."""

import math
from bisect import bisect_left, insort
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from gradingd.config.chamber import Chamber
from gradingd.config.settings import Config
from gradingd.control.ejectors.bank import Bank
from gradingd.control.ejectors.pulse import LONGEST_FRUIT_M, Pulse, Sweep
from gradingd.control.greeting import expected
from gradingd.control.recipe import Recipe
from gradingd.control.sensors.belt import Belt, BeltMotion
from gradingd.control.sensors.camera_watch import CameraWatch
from gradingd.control.sensors.scale import Scale
from gradingd.fruit import (
    NS_PER_MS,
    NS_PER_S,
    Box,
    Decision,
    FruitId,
    Measurements,
    Reason,
    ValveOutcome,
    Verdict,
)
from gradingd.inspection import Inspection, Step
from gradingd.protocol.events import Graded, Handle, Rules
from gradingd.protocol.machine import Frame, Hello, Trigger

MAX_IN_FLIGHT = 1000  # on one line

_PASSED_M = 2.0  # so far beyond the last jet, a fruit is nobody's neighbour
_REMEMBERED_TRIGGERS = 128
_REUSE_NS = 2 * NS_PER_S  # a number that returns sooner could be given another fruit's frame
_COUNTING_NS = 5 * NS_PER_S  # to grade a fruit that nothing will eject
_UNMEASURED = Measurements()
_position_m = attrgetter("position_m")
_as_json = lru_cache(maxsize=16)(Chamber.model_dump_json)


class Grading(NamedTuple):
    """Rules, with their recipe ready for use."""

    rules: Rules
    recipe: Recipe


class Picture(NamedTuple):
    """A frame, and where the camera finds it."""

    frame: Frame
    place: Handle | str


@dataclass(frozen=True, slots=True)
class Command:
    """A pulse as it was commanded: by its time, or by its position if it has a count."""

    lane: int
    pulse: Pulse
    fire_m: float
    count: int | None

    def fire_ns(self, belt: BeltMotion) -> int | None:
        """Return when it fires, or None while the belt stands short of its position."""
        if self.count is None:
            return self.pulse.fire_ns
        fire_ns = belt.time_at_ns(self.fire_m)
        return belt.at_ns if fire_ns is None and belt.position_m >= self.fire_m else fire_ns


@dataclass(slots=True, eq=False)
class Fruit:
    """One fruit, from its trigger to its decision. A carrier is one until it proves empty."""

    id: FruitId
    key: int  # its name in jobs, and its place among all triggers
    line: Line
    trigger_ns: int
    position_m: float  # the belt's, at the trigger
    lot: str | None
    grading: Grading
    deadline_ns: int | None = None  # None while the belt stands
    wake_ns: int | None = None

    unseen: bool = False  # a carrier in which the camera has found no fruit yet
    blank: Reason | None = None  # what the camera gave instead
    refusal: Reason | None = None  # of whatever it turns out to hold
    empty: bool = False
    cup: int | None = None
    gross_g: float | None = None
    awaits_weight: bool = False

    picture: Picture | None = None
    views: Handle | None = None
    box: Box | None = None  # both of a fruit that was followed
    frames: tuple[int, ...] = ()
    inspection: Inspection | None = None
    inspecting: bool = True  # more steps are wanted, for its grade or only for the record
    step: Step | None = None  # the next or current one; None is view extraction
    dealt_ns: dict[Step | None, int] = field(default_factory=dict)
    crashes: int = 0

    verdict: Verdict | None = None
    graded_ns: int | None = None
    slack_ns: int | None = None

    command: Command | None = None
    acknowledged: bool = False  # by time, that it will fire; by position, that it has
    sensed: bool = False  # its valve's sensors have found nothing wrong
    valve: ValveOutcome | None = None

    @property
    def measurements(self) -> Measurements:
        """What is known of it so far."""
        return self.inspection.measurements if self.inspection else _UNMEASURED

    @property
    def is_pictured(self) -> bool:
        """Whether a frame or views of it have come."""
        return bool(self.picture or self.views)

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
            self.box,
            self.frames,
        )
        return Graded(decision, self.trigger_ns, self.views)


class Line:
    """One line for the length of one connection: its belt, and the fruit on it."""

    def __init__(
        self, connection: int, number: int, hello: Hello, config: Config, bank: Bank
    ) -> None:
        self.connection = connection
        self.number = number
        self.hello = hello
        self.chamber = hello.chamber or config.chamber_of(number)
        self.chamber_json = _as_json(self.chamber)
        self.expected = expected(hello)
        self.bank = bank
        self.transit_ns = round(hello.transit_ms * NS_PER_MS)
        self.has_carriers = hello.frames == "camera" and hello.encoder is not None
        self.attached = True  # False once no command can be trusted to reach a valve in time
        self.pitch_m = (hello.rig or config).rollers.pitch_m
        self.belt = Belt(config, hello.encoder, self.pitch_m if self.has_carriers else None)
        self.tended_m_s = self.belt.motion.speed_m_s  # when all its fruit was last looked at
        self.scale = Scale(config.load_cell)
        self.full: frozenset[int] = frozenset()  # lanes
        self.faults: set[str] = set()  # the alarms that the machine itself has raised
        self.camera = CameraWatch()
        self.known_from_m = -math.inf  # before this position, fruit may lie that we never saw
        self.triggers: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_TRIGGERS)  # number, time
        self.in_flight: deque[Fruit] = deque()  # in the order of the triggers
        self.by_number: dict[int, Fruit] = {}  # of namesakes, the first
        self.unanswered = 0  # valve commands in a row
        self.stuck: Counter[int] = Counter()  # cups in a row, by outlet
        self.told_to_stop_ns: int | None = None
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
        passed_m = fruit.position_m - self.bank.ride_m - _PASSED_M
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
        if self.has_carriers:  # a cup has its neighbours, even if their triggers were lost
            places_m = (fruit.position_m - self.pitch_m, fruit.position_m + self.pitch_m)
            return any(sweep.touches(place_m, _UNMEASURED) for place_m in places_m)
        return any(
            other is not fruit and sweep.touches(other.position_m, other.measurements)
            for other in self.between(
                sweep.first_m - LONGEST_FRUIT_M / 2, sweep.last_m + LONGEST_FRUIT_M / 2
            )
        )

    def between(self, first_m: float, last_m: float) -> list[Fruit]:
        """Return the fruit on a stretch of the belt, decided or not."""
        start = bisect_left(self._on_belt, first_m, key=_position_m)
        return self._on_belt[start : bisect_left(self._on_belt, last_m, start, key=_position_m)]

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
        if self.hello.ejects:
            fruit.deadline_ns = self.bank.deadline_ns(self.belt.motion, fruit.position_m)
        else:
            fruit.deadline_ns = fruit.trigger_ns + _COUNTING_NS
