"""The ledger's format: how it is opened, and how decisions become rows and rows decisions."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from operator import attrgetter
from pathlib import Path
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

LEDGER = "ledger.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"GRAD")

_MEASURED = (
    *("complete", "diameter_mm", "mass_g", "area_scale", "axis_ratio", "brightness", "green_pct"),
    *("light_mm2", "severe_mm2", "decay_mm2", "defect_pct", "score"),
)
# In the order of Measurements' fields, so that these columns are its arguments.
MEASUREMENT_COLUMNS = ", ".join(
    f"nominal_{name}" if name.endswith("_mm2") else name for name in _MEASURED
)
ENTRY_COLUMNS = (
    "time_s, lot, connection, line, fruit, grade, lane, reason, size, deciding_limit, valve, "
    f"slack_ns, model_hash, recipe_hash, default_lane, source, views, marks, {MEASUREMENT_COLUMNS}"
)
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
    marks = [
        (mark.kind, mark.view, round(mark.x, 1), round(mark.y, 1), round(mark.radius_px, 1))
        for mark in decision.measurements.marks
    ]
    return (
        *(entry.time_s, decision.lot, *decision.fruit[:3]),
        *(verdict.grade, verdict.lane, verdict.reason.value, verdict.size, verdict.limit),
        *(decision.valve.value, decision.slack_ns, decision.model_hash, decision.recipe_hash),
        *(entry.default_lane, decision.source, entry.views, _compact_json(marks)),
        *_measured(decision.measurements),
    )


def row_to_entry(row: sqlite3.Row) -> Entry:
    """Return the entry in a row of ENTRY_COLUMNS."""
    complete, *values = row[-len(_MEASURED) :]
    measured = dict(zip(_MEASURED, (bool(complete), *values), strict=True))
    marks = tuple(Mark(*mark) for mark in json.loads(row["marks"]))
    decision = Decision(
        FruitId(row["connection"], row["line"], row["fruit"]),
        row["lot"],
        Verdict(
            row["grade"], row["lane"], Reason(row["reason"]), row["size"], row["deciding_limit"]
        ),
        Measurements(**measured, marks=marks),
        ValveOutcome(row["valve"]),
        row["slack_ns"],
        row["model_hash"],
        row["recipe_hash"],
        row["source"],
    )
    return Entry(row["time_s"], decision, row["default_lane"], row["views"])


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
    """Return the text of a recipe. It is lost only if the recorder died on a full disk."""
    row = ledger.execute("SELECT text FROM recipes WHERE hash = ?", (recipe_hash,)).fetchone()
    return None if row is None else str(row[0])


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Return a connection that cannot change the ledger."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def is_empty(ledger: sqlite3.Connection) -> bool:
    """Tell whether a database has no tables yet."""
    return ledger.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def check_format(ledger: sqlite3.Connection, path: Path) -> None:
    """Refuse a database that this version must neither read nor write."""
    if ledger.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: this is not a gradingd ledger. Move it away.")
    if (version := ledger.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(
            f"{path}: this ledger has format {version}, but this gradingd reads up to "
            f"{FORMAT_VERSION}. Upgrade gradingd."
        )


@contextmanager
def read_ledger(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Open the ledger as it is at this moment, while the service may go on writing."""
    path = state_dir / LEDGER
    nothing_yet = InputError(
        f"{path}: there is no ledger yet. Grade some fruit with gradingd run, or set "
        "GRADINGD_STATE_DIR. A system service needs you to be in its group."
    )
    if not path.exists():
        raise nothing_yet
    try:
        with closing(connect_read_only(path)) as ledger:
            ledger.execute("BEGIN")
            if is_empty(ledger):
                raise nothing_yet
            check_format(ledger, path)
            yield ledger
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: the ledger cannot be read: {error}. Check its permissions, or restore it."
        ) from error


def choose_lot(ledger: sqlite3.Connection, lot: str | None) -> str | None:
    """Return the named lot if it has fruit, or with no name the lot of the latest fruit."""
    if lot is None:
        row = ledger.execute("SELECT lot FROM decisions ORDER BY id DESC LIMIT 1").fetchone()
        if row is None:
            raise InputError("The ledger has no fruit yet. Feed the service first.")
        latest: str | None = row[0]
        return latest
    # The empty name, which no lot can have, asks for the fruit that is in none.
    name = lot.encode(errors="replace").decode() or None  # a command line may hold any bytes
    found = ledger.execute("SELECT 1 FROM decisions WHERE lot IS ?", (name,)).fetchone()
    if found is None:
        raise InputError(f"The ledger has no lot named {lot!r}. See gradingd report --list.")
    return name
