"""What the live page shows of the lines and the alarms: the status, joined with the ledger."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from gradingd.control.recipe import Recipe, parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import Reason
from gradingd.protocol.clock import wall_s
from gradingd.protocol.events import Alarm, Health, LineStatus, Status
from gradingd.records import ledger
from gradingd.reports import words
from gradingd.reports.history import Incident, cleared_alarms
from gradingd.reports.pages import NO_GRADE_COLOUR, rank_colour
from gradingd.web.recent import NO_GRADE
from gradingd.web.shares import DIAMETER_EDGES_MM, LATELY, WENT_ROUND, LineLot, PresentLots, Share

_HISTORY = 40  # alarms
_BANDS = [words.band("mm", *band) for band in pairwise((0, *DIAMETER_EDGES_MM, inf))]


class GradeRow(NamedTuple):
    """A grade's share. The fruit that was not inspected has a row with no name."""

    name: str | None
    colour: str
    share: Share
    trend: str  # the points of an SVG line, in a box of 100 by 100


class Outlet(NamedTuple):
    """One lane of one line."""

    name: str
    takes: str
    fruit: int


class LineCard(NamedTuple):
    """All that the page shows of one line."""

    status: LineStatus
    health: Health
    alarms: list[Alarm]
    lot: LineLot
    is_counted: bool
    grades: list[GradeRow]
    sizes: dict[str, Share]
    outlets: list[Outlet]
    model: str
    recipe: str


class Board:
    """Keeps what it has read of the ledger. Only one thread may use it at a time."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._lots = PresentLots()
        self._is_readable = False
        self._history: list[Incident] = []
        self._names: dict[str, str] = {}
        self._takes: dict[str, dict[int, str]] = {}  # by recipe and lane

    def catch_up(self, status: Status) -> bool:
        """Read what is new in the ledger, or some of it, and tell whether more is left."""
        self._is_readable = False
        # A ledger that cannot be read has an alarm of its own, which the page must go on showing.
        with suppress(InputError, OSError), ledger.read_ledger(self._state_dir) as connection:
            self._lots.catch_up(connection, status)
            self._history = cleared_alarms(connection, _HISTORY)
            for line in status.lines:
                if line.recipe_hash not in self._takes or line.model_hash not in self._names:
                    self._read_rules(connection, line, len(status.lane_names))
            self._is_readable = True
        return self._is_readable and self._lots.is_behind

    def values(self, status: Status) -> dict[str, Any]:
        """Return what board.html needs."""
        alarms = sorted(status.alarms, key=lambda alarm: alarm.is_advice)
        grades = {grade: grade for line in status.lines for grade in line.grades}
        return {
            "cards": [self._card(status, line, alarms) for line in status.lines],
            "alarms": [(alarm, wall_s(alarm.since_ns)) for alarm in alarms],
            "history": self._history,
            "choosable": {
                "lines": [(line.line, line.line) for line in status.lines],
                "grades": [*grades.items(), (NO_GRADE, "No grade")],
                "reasons": [(reason, words.reason(reason)) for reason in Reason],
            },
            "lately": LATELY,
        }

    def _read_rules(
        self, connection: sqlite3.Connection, line: LineStatus, default_lane: int
    ) -> None:
        if text := ledger.stored_recipe_text(connection, line.recipe_hash):
            taught = ledger.stored_taught(connection, line.model_hash)
            self._names.update(ledger.stored_names(connection))
            with suppress(InputError):  # the model may not be on record yet
                recipe = parse_recipe(text, "the recipe", taught, default_lane)
                self._takes[recipe.hash] = what_lanes_take(recipe)
                self._names.setdefault(recipe.hash, recipe.name or "")
                self._names.setdefault(line.model_hash, "")

    def _card(self, status: Status, line: LineStatus, alarms: list[Alarm]) -> LineCard:
        counted = self._lots.of(line.lot, line.line)
        lot = counted or LineLot()
        takes = self._takes.get(line.recipe_hash, {})
        if line.sizes:
            by_size = lot.shares("size")
            sizes = {name: by_size[name] for name in line.sizes}
        else:
            by_band = lot.shares("band")
            sizes = {name: by_band[band] for band, name in enumerate(_BANDS)}
        return LineCard(
            line,
            status.health_of(line),
            [alarm for alarm in alarms if alarm.line in (None, line.line)],
            lot,
            counted is not None and self._is_readable,
            _grade_rows(line, lot, status.recirculates),
            sizes,
            [
                Outlet(name, takes.get(lane, ""), lot.lanes[lane])
                for lane, name in enumerate(status.lane_names, 1)
            ],
            words.named(self._names.get(line.model_hash), line.model_hash),
            words.named(self._names.get(line.recipe_hash), line.recipe_hash),
        )


def what_lanes_take(recipe: Recipe) -> dict[int, str]:
    """Return the grades and sizes that a recipe sends to each lane, in words."""
    takes = defaultdict(list)
    for grade in recipe.grades:
        sizes = defaultdict(list)
        for size in recipe.sizes:
            sizes[grade.route.of_size(size)].append(size)
        sizes.pop(grade.route.lanes, None)
        for lane in grade.route.lanes:
            takes[lane].append(f"{grade.name} (other sizes)" if sizes else grade.name)
        for lanes, names in sizes.items():
            for lane in lanes:
                takes[lane].append(f"{grade.name} (size {', '.join(names)})")
    found = {lane: f"Grade {', '.join(parts)}" for lane, parts in takes.items()}
    last = found.get(recipe.default_lane)
    found[recipe.default_lane] = f"{last}, and not inspected" if last else "Not inspected"
    if recipe.exits.recirculates:
        found[recipe.default_lane] = "Goes round: no grade, or no free outlet"
    return found


def _grade_rows(line: LineStatus, lot: LineLot, recirculates: bool) -> list[GradeRow]:
    shares = lot.shares("grade")
    # An earlier recipe of this lot may have had other grades.
    names = [*dict.fromkeys((*line.grades, *(name for name in shares if isinstance(name, str))))]
    names = [name for name in names if name != WENT_ROUND]
    colours: dict[str | None, str] = {
        name: rank_colour(rank, len(names)) for rank, name in enumerate(names)
    }
    if recirculates:
        colours[WENT_ROUND] = NO_GRADE_COLOUR
    colours[None] = NO_GRADE_COLOUR
    return [
        GradeRow(name, colour, shares[name], _points(lot.trend_pct(name)))
        for name, colour in colours.items()
    ]


def _points(shares_pct: list[float]) -> str:
    if len(shares_pct) < 2:
        return ""
    step = 100 / (len(shares_pct) - 1)
    return " ".join(f"{at * step:.0f},{100 - pct:.0f}" for at, pct in enumerate(shares_pct))
