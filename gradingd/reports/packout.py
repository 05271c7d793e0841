"""A lot's pack-out: the figures that every report shows."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gradingd.records.ledger import Missing

K = TypeVar("K")


@dataclass(slots=True)
class Tally:
    """Some fruit. Photos without a scale have no mass, so `weighed` may be below `count`."""

    count: int = 0
    weighed: int = 0
    mass_g: float = 0.0

    @property
    def mass_kg(self) -> float | None:
        """The mass of those that were weighed, or None if there are some and none was."""
        return round(self.mass_g / 1000, 3) if self.weighed or not self.count else None

    def add(self, other: "Tally") -> None:
        """Count more fruit."""
        self.count += other.count
        self.weighed += other.weighed
        self.mass_g += other.mass_g


class Place(NamedTuple):
    """Where a fruit is sent. One that was not inspected has no grade."""

    grade: str | None
    lane: int


class Move(NamedTuple):
    """Where a fruit went, and where it would go."""

    before: Place
    after: Place


def _tallies() -> defaultdict[K, Tally]:
    return defaultdict(Tally)


@dataclass(slots=True)
class Period:
    """One step of the trend."""

    start_s: float
    count: int = 0
    grades: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    not_inspected: int = 0


@dataclass(slots=True)
class WhatIf:
    """How another recipe differs from the lot as it was graded."""

    recipe: str
    before: defaultdict[str, Tally] = field(default_factory=_tallies)  # by grade
    moves: defaultdict[Move, Tally] = field(default_factory=_tallies)
    unknown: Tally = field(default_factory=Tally)  # stopped early, and could now go either way

    @property
    def moved(self) -> int:
        """How many fruit would change their grade or their lane."""
        return sum(tally.count for tally in self.moves.values())


@dataclass(slots=True)
class Packout:
    """In a what-if, grades, sizes, lanes, reasons and the trend are those of the other recipe."""

    lot: str | None
    first_s: float
    last_s: float
    period_s: int
    lines: list[int]
    models: list[str]
    recipes: dict[str, str | None]  # the text of each hash
    gaps: list[Missing]
    what_if: WhatIf | None
    total: Tally = field(default_factory=Tally)
    grades: defaultdict[str, Tally] = field(default_factory=_tallies)
    sizes: defaultdict[str, Tally] = field(default_factory=_tallies)
    grade_sizes: defaultdict[tuple[str, str], Tally] = field(default_factory=_tallies)
    lanes: defaultdict[int, Tally] = field(default_factory=_tallies)
    downgraded: defaultdict[str, Tally] = field(default_factory=_tallies)  # by reason
    not_inspected: defaultdict[str, Tally] = field(default_factory=_tallies)  # by reason
    jet_not_confirmed: defaultdict[str, Tally] = field(default_factory=_tallies)  # by outcome
    stopped_early: Tally = field(default_factory=Tally)
    diameters_mm: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    trend: list[Period] = field(default_factory=list)


class LotSummary(NamedTuple):
    """One line of the list of lots."""

    lot: str | None
    first_s: float
    last_s: float
    fruit: int
