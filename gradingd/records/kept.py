"""The views that the service keeps of single fruit, for `explain` and `review`."""

import sqlite3
import struct
from collections.abc import Collection
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradingd.capture.images import Pixels
from gradingd.capture.views import VIEWS_VERSION
from gradingd.control.recipe import Recipe, parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import Decision, FruitId, TaughtGrades
from gradingd.records import ledger
from gradingd.records.budget import DiskBudget
from gradingd.records.file_names import (
    AUDIT_FOLDER,
    VIEWS_FOLDER,
    fruit_in,
    sample_folder,
    views_name,
)
from gradingd.records.ledger import Entry

_MAGIC = b"GRADVIEW"
_HEADER = struct.Struct("<8sII")  # magic, version, length of the buffer that follows
HEADER_BYTES = _HEADER.size


@dataclass(frozen=True, slots=True)
class Kept:
    """One fruit's row of the ledger, the rules that judged it, and its `Views.buffer`."""

    time_s: float
    decision: Decision
    recipe: Recipe
    taught: TaughtGrades | None
    buffer: Pixels


class KeptFruit(NamedTuple):
    """A fruit whose views were on disk just now. The budget may take them at any time."""

    entry: Entry
    path: Path
    in_sample: bool  # it belongs to its lot's audit sample


def write_views(state_dir: Path, budget: DiskBudget, fruit: FruitId, buffer: Pixels) -> None:
    """Store a fruit's views within the budget."""
    path, size_bytes = state_dir / VIEWS_FOLDER / views_name(fruit), HEADER_BYTES + buffer.size
    budget.make_room(size_bytes)
    store_views(path, buffer)
    budget.account(path, size_bytes)


def store_views(path: Path, buffer: Pixels) -> None:
    """Store views as they are, since compressing them would cost more than grading them."""
    path.parent.mkdir(parents=True, exist_ok=True)  # an operator may clear it out at any time
    # Not `atomic.replacing`: what a killed recorder leaves must be overwritten, not pile up.
    draft = path.with_name("draft")
    try:
        with draft.open("wb") as file:
            file.write(_HEADER.pack(_MAGIC, VIEWS_VERSION, buffer.size))
            file.write(buffer.data)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def read_views(path: Path) -> Pixels:
    """Return the buffer in a file of views."""
    content = path.read_bytes()
    magic, version, length = _HEADER.unpack_from(content.ljust(_HEADER.size))
    if magic == _MAGIC and version != VIEWS_VERSION:
        raise InputError(
            f"{path}: these views have format {version}, but this gradingd reads only "
            f"{VIEWS_VERSION}. Use the release that kept them."
        )
    if magic != _MAGIC or length != len(content) - _HEADER.size:
        raise InputError(f"{path}: these views are cut off or damaged. Choose another fruit.")
    return np.frombuffer(content, np.uint8, offset=_HEADER.size).copy()


def views_path(state_dir: Path, decision: Decision) -> Path | None:
    """Return the file of a fruit's views, if they are on disk."""
    folders = (sample_folder(state_dir, decision.lot), state_dir / VIEWS_FOLDER)
    return next(filter(Path.exists, (each / views_name(decision.fruit) for each in folders)), None)


def kept_fruit(
    state_dir: Path,
    connection: sqlite3.Connection,
    lots: Collection[str | None] | None = None,
    since_s: float | None = None,
    until_s: float | None = None,
) -> list[KeptFruit]:
    """Return the kept fruit of these lots, or of all, in a span of time, oldest first.

    The work grows with the files on disk, not with the ledger.
    """
    if lots is None:
        samples = list(state_dir.glob(f"{AUDIT_FOLDER}/*"))
    else:
        samples = [sample_folder(state_dir, lot) for lot in lots]
    views = state_dir / VIEWS_FOLDER
    folders = {fruit: folder for folder in (views, *samples) for fruit in fruit_in(folder)}
    condition = "(connection, line, fruit, lap) = (?, ?, ?, ?) AND time_s >= ? AND time_s < ?"
    found = {}
    for fruit, folder in folders.items():
        values = (*map(str, fruit), since_s or -inf, until_s or inf)
        row = _latest_row(connection, condition, values)
        if row and (lots is None or row["lot"] in lots):
            path = folder / views_name(fruit)
            found[row["id"]] = KeptFruit(ledger.row_to_entry(row), path, folder != views)
    return [found[row_id] for row_id in sorted(found)]


def stored_recipe(
    connection: sqlite3.Connection, entry: Entry
) -> tuple[Recipe, TaughtGrades | None]:
    """Return the recipe that judged a fruit, and the grades that its model was taught."""
    decision = entry.decision
    text = ledger.stored_recipe_text(connection, decision.recipe_hash)
    if text is None:
        raise InputError(f"The ledger has lost the text of recipe {decision.recipe_hash}.")
    taught = ledger.stored_taught(connection, decision.model_hash)
    return parse_recipe(text, f"recipe {decision.recipe_hash}", taught, entry.default_lane), taught


def find_kept(state_dir: Path, lot: str | None, line: int | None, fruit: int | None) -> Kept:
    """Return a fruit of this lot, or of the latest lot. Where several fit, it is the latest.

    With no number, it is the latest fruit whose views were kept.
    """
    with ledger.read_ledger(state_dir) as connection:
        lot = ledger.choose_lot(connection, lot)
        where = f" of lot {lot!r}" if lot else ""
        where += f" on line {line}" if line else ""
        if fruit is None:
            entries = (each.entry for each in reversed(kept_fruit(state_dir, connection, [lot])))
            entry = next((e for e in entries if line in (None, e.decision.fruit.line)), None)
        else:
            # As text, because a number that is too large for SQLite should simply not be found.
            wanted = (lot, None if line is None else str(line), str(fruit))
            condition = "lot IS ? AND line = ifnull(?, line) AND fruit = ?"
            row = _latest_row(connection, condition, wanted)
            entry = ledger.row_to_entry(row) if row else None
        if entry is None:
            which = "fruit with kept views" if fruit is None else f"fruit {fruit}"
            raise InputError(f"The ledger has no {which}{where}. Check the lot and the line.")
        recipe, taught = stored_recipe(connection, entry)
    decision, verdict = entry.decision, entry.decision.verdict
    if path := views_path(state_dir, decision):
        return Kept(entry.time_s, decision, recipe, taught, read_views(path))
    name = (
        f"Fruit {decision.fruit.number}{where} (grade {verdict.grade or 'none'}, {verdict.reason})"
    )
    if entry.views is None:
        raise InputError(
            f"{name} has no kept views. Those of fruit that is downgraded or near a limit are "
            "kept, and a sample of the rest, unless the frame was unfit or they were shed."
        )
    raise InputError(
        f"{name} no longer has its views, for lack of room. Raise records.budget_mb to "
        "keep them longer."
    )


def _latest_row(
    connection: sqlite3.Connection, condition: str, values: tuple[object, ...]
) -> sqlite3.Row | None:
    cursor = connection.cursor()
    cursor.row_factory = sqlite3.Row
    query = f"SELECT id, {ledger.ENTRY_COLUMNS} FROM decisions WHERE {condition} ORDER BY id DESC"
    row: sqlite3.Row | None = cursor.execute(query + " LIMIT 1", values).fetchone()
    return row
