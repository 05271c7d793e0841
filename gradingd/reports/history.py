"""What happened around the fruit: alarms, stoppages, and gaps in the records."""

import sqlite3
import time
from collections.abc import Collection
from math import inf
from typing import NamedTuple

from gradingd.records.ledger import Missing
from gradingd.reports.selection import Selection
from gradingd.reports.span import Span

_AFTERMATH_S = 10  # an alarm that ends a lot rises a little after its last fruit


class Incident(NamedTuple):
    """One alarm or one stoppage. `name` is the alarm's name, or the stoppage's cause."""

    name: str
    line: int | None
    text: str
    first_s: float
    last_s: float | None  # None while it lasts

    @property
    def seconds(self) -> float:
        """How long it lasted, or has lasted so far."""
        return max((self.last_s or time.time()) - self.first_s, 0)


class History(NamedTuple):
    """Each list is oldest first."""

    alarms: list[Incident]
    stoppages: list[Incident]
    gaps: list[Missing]


def cleared_alarms(ledger: sqlite3.Connection, count: int) -> list[Incident]:
    """Return the latest alarms that no longer stand, newest first."""
    rows = ledger.execute(
        "SELECT name, line, text, raised_s, cleared_s FROM alarms WHERE cleared_s NOTNULL "
        "ORDER BY id DESC LIMIT ?",
        (count,),
    )
    return [Incident(*row) for row in rows]


def history_of(
    ledger: sqlite3.Connection,
    selection: Selection,
    lines: Collection[int],
    fruit_s: tuple[float, float] | None,
) -> History:
    """Return what befell the lots between their first and last fruit, or else the whole span."""
    since_s, until_s = selection.span.since_s or 0, selection.span.until_s or inf
    if selection.lots:
        spans = _lot_spans(ledger, selection) or [(line, 0, inf) for line in lines]
        started_s = min((span[1] for span in spans), default=inf)
        first_s, last_s = fruit_s or (max(since_s, started_s), until_s)
    else:
        spans, first_s, last_s = [(selection.line, 0, inf)], since_s, until_s
    alarms = ledger.execute(
        "SELECT name, line, text, raised_s, cleared_s FROM alarms "
        "WHERE raised_s < ? AND (cleared_s IS NULL OR cleared_s > ?) ORDER BY raised_s",
        (min(last_s + _AFTERMATH_S, until_s), first_s),
    )
    return History(
        [alarm for alarm in map(Incident._make, alarms) if any(_meets(alarm, *s) for s in spans)],
        _stoppages(ledger, selection, first_s, last_s),
        _gaps(ledger, selection, first_s, last_s),
    )


def _lot_spans(
    ledger: sqlite3.Connection, selection: Selection
) -> list[tuple[int | None, float, float]]:
    """Return when each line had one of the lots. A lot may go on after others have run."""
    where, values = selection.where("started_s", "ended_s")
    return ledger.execute(
        "SELECT line, started_s, ended_s FROM (SELECT *, lead(started_s, 1, 9e999) "
        f"OVER (PARTITION BY line ORDER BY started_s) AS ended_s FROM lots) WHERE {where}",
        values,
    ).fetchall()


def _meets(alarm: Incident, line: int | None, first_s: float, last_s: float) -> bool:
    concerns_line = line is None or alarm.line in (None, line)
    return concerns_line and alarm.first_s < last_s and (alarm.last_s or inf) > first_s


def _stoppages(
    ledger: sqlite3.Connection, selection: Selection, first_s: float, last_s: float
) -> list[Incident]:
    """Cut each to the report's own time, so that two shifts do not both count it."""
    within = selection._replace(span=Span(first_s, last_s))
    where, values = within.where("first_s", "ifnull(last_s, 9e999)")
    rows = ledger.execute(
        f"SELECT cause, line, ifnull(text, ''), first_s, last_s FROM stoppages WHERE {where} "
        "ORDER BY first_s",
        values,
    )
    found = []
    for incident in map(Incident._make, rows):
        lasts = incident.last_s is None and last_s > time.time()
        end_s = None if lasts else min(incident.last_s or inf, last_s)
        found.append(incident._replace(first_s=max(incident.first_s, first_s), last_s=end_s))
    return found


def _gaps(
    ledger: sqlite3.Connection, selection: Selection, first_s: float, last_s: float
) -> list[Missing]:
    # A gap with no line is of the whole service, and belongs to any lot that ran at the time.
    where, values = selection.where("first_s", "last_s")
    rows = ledger.execute(
        "SELECT record, cause, lot, line, first_s, last_s, count FROM gaps "
        f"WHERE line NOTNULL AND {where} OR line IS NULL AND last_s >= ? AND first_s <= ? "
        "ORDER BY first_s",
        (*values, first_s - 1, last_s + 1),
    )
    return [Missing(*row) for row in rows]
