"""The ledger's rows: how decisions become rows, and rows decisions."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from gradingd.errors import InputError
from gradingd.fruit import (
    Decision,
    FruitId,
    Mark,
    Measurements,
    Reason,
    TaughtGrades,
    ValveOutcome,
    Verdict,
)
from gradingd.records.ledger_file import LEDGER as LEDGER
from gradingd.records.ledger_file import read_ledger as read_ledger

_MEASURED = (
    *("complete", "diameter_mm", "mass_g", "area_scale", "axis_ratio", "brightness", "green_pct"),
    *("light_mm2", "severe_mm2", "decay_mm2", "defect_pct", "score"),
    *("defect_count", "colour_index", "novelty", "coverage_pct", "weighed"),
)
MEASUREMENT_COLUMNS = ", ".join(
    f"nominal_{name}" if name.endswith("_mm2") else name for name in _MEASURED
)
ENTRY_COLUMNS = (
    "time_s, lot, connection, line, fruit, lap, grade, lane, reason, size, deciding_limit, valve, "
    f"slack_ns, model_hash, recipe_hash, default_lane, source, views, marks, {MEASUREMENT_COLUMNS}"
)
_MARKS_AT = [field.name for field in fields(Measurements)].index("marks")
_measured = attrgetter(*_MEASURED)
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


class Entry(NamedTuple):
    """One row of decisions."""

    time_s: float
    decision: Decision
    default_lane: int
    views: str | None = None  # the name of the file of its kept views


class Missing(NamedTuple):
    """One row of gaps: fruit that one of the records lacks."""

    record: str  # "ledger", "log", "views" or "stream"
    cause: str
    lot: str | None
    line: int | None  # None where neither the line nor the lot is known
    first_s: float
    last_s: float
    fruit: int


def entry_to_row(entry: Entry) -> tuple[Any, ...]:
    """Return the values of ENTRY_COLUMNS."""
    decision, verdict = entry.decision, entry.decision.verdict
    marks = [_mark_to_list(mark) for mark in decision.measurements.marks]
    return (
        *(entry.time_s, decision.lot, *decision.fruit),
        *(verdict.grade, verdict.lane, verdict.reason.value, verdict.size, verdict.limit),
        *(decision.valve.value, decision.slack_ns, decision.model_hash, decision.recipe_hash),
        *(entry.default_lane, decision.source, entry.views, _compact_json(marks)),
        *_measured(decision.measurements),
    )


def row_to_entry(row: sqlite3.Row) -> Entry:
    """Return the entry in a row of ENTRY_COLUMNS."""
    marks = tuple(_list_to_mark(mark) for mark in json.loads(row["marks"]))
    decision = Decision(
        FruitId(row["connection"], row["line"], row["fruit"], row["lap"]),
        row["lot"],
        Verdict(
            row["grade"], row["lane"], Reason(row["reason"]), row["size"], row["deciding_limit"]
        ),
        row_to_measurements(row[-len(_MEASURED) :], marks),
        ValveOutcome(row["valve"]),
        row["slack_ns"],
        row["model_hash"],
        row["recipe_hash"],
        row["source"],
    )
    return Entry(row["time_s"], decision, row["default_lane"], row["views"])


def row_to_measurements(row: Sequence[Any], marks: tuple[Mark, ...] = ()) -> Measurements:
    """Return the measurements in a row of MEASUREMENT_COLUMNS."""
    # By position, which a what-if on millions of fruit feels.
    values: list[Any] = [bool(row[0]), *row[1:_MARKS_AT], marks, *row[_MARKS_AT:-1], bool(row[-1])]
    return Measurements(*values)


def _mark_to_list(mark: Mark) -> list[Any]:
    place = (round(mark.x, 1), round(mark.y, 1), round(mark.radius_px, 1))
    area_mm2 = mark.area_mm2 and round(mark.area_mm2, 1)
    return [mark.kind, mark.view, *place, mark.defect_class, area_mm2, mark.outline]


def _list_to_mark(values: list[Any]) -> Mark:
    values[7:] = map(tuple, values[7:])  # a row from format 1 ends with the radius
    return Mark(*values)


def taught_to_column(taught: TaughtGrades | None) -> str | None:
    """Return a model's grades as the models table holds them."""
    return json.dumps({"names": taught.names, "cuts": taught.cuts}) if taught else None


def stored_taught(ledger: sqlite3.Connection, model_hash: str | None) -> TaughtGrades | None:
    """Return the grades that a model on record was taught, if any."""
    row = ledger.execute("SELECT taught FROM models WHERE hash = ?", (model_hash,)).fetchone()
    if row is None or row[0] is None:
        return None
    taught = json.loads(row[0])
    return TaughtGrades(tuple(taught["names"]), tuple(taught["cuts"]))


def stored_recipe_text(ledger: sqlite3.Connection, recipe_hash: str | None) -> str | None:
    """Return the text of a recipe, if the ledger has it."""
    row = ledger.execute("SELECT text FROM recipes WHERE hash = ?", (recipe_hash,)).fetchone()
    return None if row is None else str(row[0])


def stored_names(ledger: sqlite3.Connection) -> dict[str, str]:
    """Return the name of each model and recipe that has one, by its hash."""
    return dict(
        ledger.execute(
            "SELECT hash, name FROM models WHERE name NOTNULL "
            "UNION SELECT hash, name FROM recipes WHERE name NOTNULL"
        )
    )


def choose_lot(ledger: sqlite3.Connection, lot: str | None) -> str | None:
    """Return the named lot if it was ever started, or with no name the lot of the latest fruit."""
    if lot is None:
        row = ledger.execute("SELECT lot FROM decisions ORDER BY id DESC LIMIT 1").fetchone()
        if row is None:
            raise InputError("The ledger has no fruit yet. Feed the service first.")
        latest: str | None = row[0]
        return latest
    # The empty name, which no lot can have, asks for the fruit that is in none.
    name = lot.encode(errors="replace").decode() or None  # a command line may hold any bytes
    found = ledger.execute(
        "SELECT 1 FROM decisions WHERE lot IS :lot UNION ALL SELECT 1 FROM lots WHERE lot = :lot",
        {"lot": name},
    ).fetchone()
    if found is None:
        raise InputError(f"The ledger has no lot named {lot!r}. See gradingd report --list.")
    return name
