"""The pack-out of some fruit: the figures that every report shows."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gradingd.control.recipe import Recipe
from gradingd.fruit import TaughtGrades
from gradingd.reports.history import History
from gradingd.reports.selection import Selection

BAND_MM = 5  # of the diameters, which stand in for sizes where a recipe has none


@dataclass(slots=True)
class Tally:
    """Some fruit. Photos without a scale have no mass, so `measured` may be below `count`."""

    count: int = 0
    measured: int = 0
    weighed: int = 0  # of those, on a load cell; the rest are estimates
    mass_g: float = 0.0

    @property
    def mass_kg(self) -> float | None:
        """The mass of those that were measured, or None if there are some and none was."""
        return round(self.mass_g / 1000, 3) if self.measured or not self.count else None

    def add(self, other: Tally) -> None:
        """Count more fruit."""
        self.count += other.count
        self.measured += other.measured
        self.weighed += other.weighed
        self.mass_g += other.mass_g


class Place(NamedTuple):
    """Where a fruit is sent. One that was not inspected has no grade."""

    grade: str | None
    lane: int


class Move(NamedTuple):
    """Where a fruit was sent, and where it would be."""

    before: Place
    after: Place


def _tallies[K]() -> defaultdict[K, Tally]:
    return defaultdict(Tally)


def _grid[K]() -> defaultdict[str, defaultdict[K, Tally]]:
    return defaultdict(_tallies)


@dataclass(slots=True)
class Period:
    """One step of the trend."""

    start_s: float
    count: int = 0
    grades: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    not_inspected: int = 0


@dataclass(slots=True)
class LotPart:
    """One lot among those of a report."""

    total: Tally = field(default_factory=Tally)
    grades: defaultdict[str, Tally] = field(default_factory=_tallies)
    not_inspected: Tally = field(default_factory=Tally)


class Fitted(NamedTuple):
    """A recipe, with the grades of the taught model that it went with."""

    recipe: Recipe
    taught: TaughtGrades | None


@dataclass(slots=True)
class WhatIf:
    """How another recipe differs from the fruit as it was graded."""

    recipe: str  # its file
    fitted: list[Fitted] = field(default_factory=list)
    before: defaultdict[str, Tally] = field(default_factory=_tallies)  # by grade
    moves: defaultdict[Move, Tally] = field(default_factory=_tallies)
    unknown: Tally = field(default_factory=Tally)  # too little was measured to tell

    @property
    def moved(self) -> int:
        """How many fruit would change their lane, or their grade by more than its name."""
        return sum(tally.count for tally in self.moves.values())

    @property
    def changed_lane(self) -> int:
        """How many of those would change their lane."""
        return sum(tally.count for (a, b), tally in self.moves.items() if a.lane != b.lane)


@dataclass(slots=True)
class Packout:
    """In a what-if, grades, sizes, lanes, reasons and the trend are those of the other recipe."""

    selection: Selection
    fruit_s: tuple[float, float] | None  # the times of the first fruit and the last
    period_s: int
    trend: list[Period]
    lines: list[int]
    history: History
    what_if: WhatIf | None
    models: list[str] = field(default_factory=list)
    recipes: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # of models and recipes, by hash
    fitted: list[Fitted] = field(default_factory=list)  # those recipes whose text is on record
    total: Tally = field(default_factory=Tally)
    lots: defaultdict[str | None, LotPart] = field(default_factory=lambda: defaultdict(LotPart))
    grades: defaultdict[str, Tally] = field(default_factory=_tallies)
    sizes: defaultdict[str, Tally] = field(default_factory=_tallies)
    # By grade first. None stands for fruit in no size, or with no diameter.
    grade_sizes: defaultdict[str, defaultdict[str | None, Tally]] = field(default_factory=_grid)
    grade_diameters: defaultdict[str, defaultdict[int | None, Tally]] = field(default_factory=_grid)
    grade_reasons: defaultdict[str, defaultdict[str, Tally]] = field(default_factory=_grid)
    lanes: defaultdict[int | None, Tally] = field(default_factory=_tallies)  # None is not known
    downgraded: defaultdict[str, Tally] = field(default_factory=_tallies)  # by reason
    not_inspected: defaultdict[str, Tally] = field(default_factory=_tallies)  # by reason
    jet_not_confirmed: defaultdict[str, Tally] = field(default_factory=_tallies)  # by outcome
    missed_lane: Tally = field(default_factory=Tally)  # graded, but left in the default lane
    # Of that, by outcome, what a roller machine brings again. It is in no grade until then.
    went_round: defaultdict[str, Tally] = field(default_factory=_tallies)
    stopped_early: Tally = field(default_factory=Tally)

    @property
    def mass_unit(self) -> str:
        """The heading of a column of masses."""
        return "kg" if self.total.weighed else "est. kg"

    @property
    def lot(self) -> str | None:
        """The lot's name, if the report is of exactly one."""
        return next(iter(self.lots)) if len(self.lots) == 1 else None


class LotSummary(NamedTuple):
    """One line of the list of lots. One with no fruit yet has the time of its start."""

    lot: str | None
    first_s: float
    last_s: float
    fruit: int
