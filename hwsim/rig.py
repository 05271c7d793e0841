"""One simulated machine: its settings, its faults, and the messages between its parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random

from gradingd.config.rollers import RollerRig
from gradingd.config.settings import Config
from gradingd.fruit import NS_PER_MS, NS_PER_S, Measurements, Vector
from gradingd.protocol.machine import Trigger
from hwsim.belt import BeltTravel
from hwsim.fruit.crop import Crop
from hwsim.scenario import (
    BadEncoder,
    BeltFault,
    CameraFault,
    Fault,
    OpticalFault,
    ProgramKilled,
    Scenario,
)

FLOOR = 0  # the "lane" of fruit that was blown too hard
# Stopping the feed does not stop fruit that reaches the camera within this time.
COMMITTED_NS = 400 * NS_PER_MS
FIRST_TRIGGER_S = 0.5


@dataclass(frozen=True)
class Rig:
    """Everything that happens follows from these, and from the valve commands."""

    config: Config
    scenario: Scenario
    seed: int
    lines: tuple[int, ...] = (1,)
    count: int | None = None  # for each line; None feeds until it is stopped
    start_ns: int = 0
    specimens: int | None = None  # reuse this many different fruit, to spare rendering
    bad_specimens: tuple[int, ...] = ()  # if any, a run of bad fruit is drawn from these alone

    def seconds(self, at_ns: int) -> float:
        return (at_ns - self.start_ns) / NS_PER_S

    def time_ns(self, at_s: float) -> int:
        return self.start_ns + round(at_s * NS_PER_S)

    def random(self, purpose: str, line: int, fruit: int = 0) -> Random:
        """Return a generator that does not depend on what was drawn before."""
        return Random(f"{purpose} {self.seed} {line} {fruit}")

    def faults[F: Fault](self, kind: type[F], line: int, at_s: float) -> Iterator[F]:
        """Yield the faults of one kind that act on a line at a time."""
        for fault in self.scenario.faults:
            if isinstance(fault, kind) and fault.acts(at_s, at_s) and self.hits(fault, line):
                yield fault

    def hits(self, fault: Fault, line: int) -> bool:
        """Tell whether a fault is on a line. Lines under one camera share it, and their chain."""
        return fault.line in (None, line) or (
            isinstance(fault, OpticalFault | CameraFault | BeltFault | BadEncoder)
            and any(line in lines and fault.line in lines for lines in self.cameras)
        )

    @cached_property
    def cameras(self) -> dict[tuple[int, ...], RollerRig]:
        """Each camera over rollers, by its lines."""
        return self.config.rigs(self.lines) if self.config.kind == "rollers" else {}

    @cached_property
    def killed_s(self) -> float:
        """When the machine's program dies, and its feed stops with it."""
        kills = (fault for fault in self.scenario.faults if isinstance(fault, ProgramKilled))
        return min((fault.start_s for fault in kills), default=math.inf)

    @cached_property
    def belts(self) -> dict[int, BeltTravel]:
        faults = [fault for fault in self.scenario.faults if isinstance(fault, BeltFault)]
        speed_m_s = self.config.belt.speed_m_s
        return {
            line: BeltTravel(speed_m_s, [fault for fault in faults if self.hits(fault, line)])
            for line in self.lines
        }


@dataclass(frozen=True, slots=True)
class Specimen:
    """Names a fruit, so that any process can grow it again."""

    number: int
    crop: Crop


@dataclass(frozen=True, slots=True)
class Launch:
    """One fruit's whole way up to the jets. Vectors are in the chamber's axes."""

    line: int
    fruit: int  # as the machine's counter has it
    place: int  # in the line's feed, from 1
    at_ns: int  # of its trigger
    specimen: Specimen
    truth: Measurements
    offset_mm: Vector  # from the chamber's centre, when it is imaged
    velocity_m_s: Vector
    impact_m_s: float  # against the landing belt
    rides_at_m: float  # it is d beyond the camera when the belt's position is this plus d
    mass_kg: float
    length_m: float  # along the belt
    imaged: bool  # False if its frame is lost
    neighbours: tuple[tuple[Specimen, Vector], ...] = ()  # others in the chamber, with offsets
    frozen_on: Launch | None = None  # the fruit whose frame the camera sends instead

    @property
    def trigger(self) -> Trigger:
        return Trigger(self.line, self.fruit, self.at_ns)

    @property
    def held(self) -> tuple[Measurements, ...]:
        return (self.truth,)


@dataclass(frozen=True, slots=True)
class Carried:
    """A carrier of a roller machine, as it passes under the camera."""

    trigger: Trigger
    place: int  # the chain's position then, in pitches
    held: tuple[Measurements, ...]  # the truth of each fruit in it

    @property
    def line(self) -> int:
        return self.trigger.line

    @property
    def fruit(self) -> int:
        return self.trigger.fruit

    @property
    def at_ns(self) -> int:
        return self.trigger.at_ns


@dataclass(frozen=True, slots=True)
class Shot:
    """A frame that is taken over rollers, and not lost."""

    line: int  # the camera's first
    place: int  # the frame's number
    at_ns: int
    count: int  # the encoder's
    unfed: tuple[tuple[int, int], ...]  # the line and place of carriers that the feed left empty


@dataclass(frozen=True, slots=True)
class Outlets:
    """The lanes of a line that are full from now on."""

    line: int
    at_ns: int
    full: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Landing:
    """Where a fruit really went."""

    line: int
    fruit: int
    at_ns: int
    lane: int
    commanded_lane: int
    sideways_m_s: float = 0.0
