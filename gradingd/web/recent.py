"""Recent fruit for the live page: rows of the ledger, with whatever pictures can still be had."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from gradingd.capture.views import Views
from gradingd.errors import InputError
from gradingd.fruit import Decision, FruitId, Reason, lane_reached
from gradingd.hints import HINTS
from gradingd.protocol.events import Graded, Handle
from gradingd.protocol.ring import Rings
from gradingd.records import ledger
from gradingd.records.kept import read_views, views_path
from gradingd.reports.pictures.sheet import Sheet, draw_sheet, draw_worst_view

NO_GRADE = " "  # in a filter, since no grade can have this name

_REACH = 100_000  # rows that one search goes back
_SPARE_ROWS = 30  # read beyond those wanted, for fruit whose picture has gone
_HANDLES = 2048
_SHEETS = 128  # open pages mostly ask for the same fruit

_Number = Annotated[int, Field(ge=0, lt=1 << 62)]


class Wanted(BaseModel):
    """The query of /fruit. `after` and `before` are ids of the ledger."""

    line: _Number | None = None
    grade: str | None = None
    reason: Reason | None = None
    after: _Number = 0
    before: _Number | None = None
    count: int = Field(default=1, ge=1, le=48)


class Shown(NamedTuple):
    """One fruit of the gallery."""

    id: int
    entry: ledger.Entry
    lane_reached: int | None
    hint: str | None  # on fruit with no grade
    small: Sheet | None
    large: Sheet | None


class Recent:
    """Views come from the camera's ring while they last there, and then from the kept files."""

    def __init__(self, state_dir: Path, rings: Rings) -> None:
        self._state_dir = state_dir
        self._rings = rings
        self._handles: dict[FruitId, Handle] = {}
        self._sheets: dict[FruitId, tuple[Sheet, Sheet]] = {}

    def note(self, latest: Iterable[Graded]) -> None:
        """Remember where the latest fruit's views lie. Call it from one thread only."""
        self._handles.update((each.decision.fruit, each.views) for each in latest if each.views)
        _forget_oldest(self._handles, _HANDLES)

    def find(self, wanted: Wanted) -> tuple[list[Shown], int]:
        """Return the latest fruit that fits, oldest first, and the id up to which it looked.

        Fruit whose picture has gone is passed over, as long as there is enough other fruit.
        Only one thread may search at a time.
        """
        with ledger.read_ledger(self._state_dir) as connection:
            newest: int = connection.execute("SELECT max(id) FROM decisions").fetchone()[0] or 0
            rows = _search(connection, wanted, newest)
        shown: list[Shown] = []
        bare: list[Shown] = []
        for row in rows:
            each = self._show(row["id"], ledger.row_to_entry(row))
            is_whole = each.small or each.entry.decision.verdict.grade is None
            (shown if is_whole else bare).append(each)
            if len(shown) == wanted.count:
                break
        return sorted((shown + bare)[: wanted.count], key=lambda each: each.id), newest

    def _show(self, row_id: int, entry: ledger.Entry) -> Shown:
        decision, verdict = entry.decision, entry.decision.verdict
        lane = lane_reached(verdict.lane, decision.valve, entry.default_lane)
        if decision.fruit not in self._sheets and (views := self._views(decision)):
            marks = decision.measurements.marks
            self._sheets[decision.fruit] = (draw_worst_view(views, marks), draw_sheet(views, marks))
            _forget_oldest(self._sheets, _SHEETS)
        small, large = self._sheets.get(decision.fruit, (None, None))
        return Shown(row_id, entry, lane, HINTS.get(verdict.reason), small, large)

    def _views(self, decision: Decision) -> Views | None:
        handle = self._handles.get(decision.fruit)
        if handle and (buffer := self._rings.copy(handle)) is not None:
            return Views(buffer)
        with suppress(InputError, OSError):  # the file may be half written, or just deleted
            if path := views_path(self._state_dir, decision):
                return Views(read_views(path))
        return None


def _forget_oldest(by_fruit: dict[FruitId, Any], keep: int) -> None:
    while len(by_fruit) > keep:
        del by_fruit[next(iter(by_fruit))]


def _search(connection: sqlite3.Connection, wanted: Wanted, newest: int) -> list[sqlite3.Row]:
    before = wanted.before or newest + 1
    after = wanted.after if wanted.after <= newest else 0  # or else the ledger has begun anew
    cursor = connection.cursor()
    cursor.row_factory = sqlite3.Row
    return cursor.execute(
        f"SELECT id, {ledger.ENTRY_COLUMNS} FROM decisions WHERE id > :after AND id < :before "
        "AND line = ifnull(:line, line) AND reason = ifnull(:reason, reason) "
        f"AND (:grade IS NULL OR ifnull(grade, '{NO_GRADE}') = :grade) "
        f"ORDER BY id DESC LIMIT 5 * :count + {_SPARE_ROWS}",
        wanted.model_dump(mode="json") | {"after": max(after, before - _REACH), "before": before},
    ).fetchall()
