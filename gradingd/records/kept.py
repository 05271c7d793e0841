"""The views that the service keeps of single fruit, so that `explain` can inspect them again."""

import sqlite3
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradingd.capture.images import Pixels
from gradingd.capture.views import VIEWS_VERSION
from gradingd.control.recipe import Recipe, parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import Decision, FruitId, TaughtGrades
from gradingd.records import ledger
from gradingd.records.budget import VIEWS_FOLDER, DiskBudget

_MAGIC = b"GRADVIEW"
_HEADER = struct.Struct("<8sII")  # magic, version, length of the buffer that follows


@dataclass(frozen=True, slots=True)
class Kept:
    """One fruit's row of the ledger, the rules that judged it, and its `Views.buffer`."""

    time_s: float
    decision: Decision
    recipe: Recipe
    taught: TaughtGrades | None
    buffer: Pixels


def views_name(fruit: FruitId) -> str:
    """Return the name of the file for a fruit's views."""
    return f"{fruit.connection}-{fruit.line}-{fruit.number}.views"


def write_views(state_dir: Path, budget: DiskBudget, fruit: FruitId, buffer: Pixels) -> None:
    """Store views as they are, since compressing them would cost more than grading them."""
    path = state_dir / VIEWS_FOLDER / views_name(fruit)
    size_bytes = _HEADER.size + buffer.size
    budget.make_room(size_bytes)
    if not path.parent.is_dir():
        path.parent.mkdir()  # an operator may clear the folder out at any time
    try:
        with path.open("wb") as file:
            file.write(_HEADER.pack(_MAGIC, VIEWS_VERSION, buffer.size))
            file.write(buffer.data)
    except OSError:
        path.unlink(missing_ok=True)
        raise
    budget.account(path, size_bytes)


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


def find_kept(state_dir: Path, lot: str | None, line: int | None, fruit: int | None) -> Kept:
    """Return a fruit of this lot, or of the latest lot. Where several fit, it is the latest.

    With no number, it is the latest fruit whose views were kept.
    """
    with ledger.read_ledger(state_dir) as connection:
        lot = ledger.choose_lot(connection, lot)
        where = f" of lot {lot!r}" if lot else ""
        where += f" on line {line}" if line else ""
        cursor = connection.cursor()
        cursor.row_factory = sqlite3.Row
        row = cursor.execute(
            f"SELECT {ledger.ENTRY_COLUMNS} FROM decisions WHERE lot IS :lot "
            "AND line = ifnull(:line, line) AND iif(:fruit IS NULL, views NOTNULL, fruit = :fruit) "
            "ORDER BY id DESC LIMIT 1",
            # As text, because a number that is too large for SQLite should simply not be found.
            {"lot": lot, "line": _text(line), "fruit": _text(fruit)},
        ).fetchone()
        if row is None:
            wanted = "fruit with kept views" if fruit is None else f"fruit {fruit}"
            raise InputError(f"The ledger has no {wanted}{where}. Check the lot and the line.")
        entry = ledger.row_to_entry(row)
        decision = entry.decision
        text = ledger.stored_recipe_text(connection, decision.recipe_hash)
        taught = ledger.stored_taught(connection, decision.model_hash)
    verdict = decision.verdict
    name = (
        f"Fruit {decision.fruit.number}{where} (grade {verdict.grade or 'none'}, {verdict.reason})"
    )
    if entry.views is None:
        raise InputError(
            f"{name} has no kept views. Those of downgraded fruit are kept, and "
            "records.sample_pct of the rest, unless the frame was unfit or they were shed."
        )
    path = state_dir / VIEWS_FOLDER / views_name(decision.fruit)
    if not path.exists():
        raise InputError(
            f"{name} no longer has its views, for lack of room. Raise records.budget_mb to "
            "keep them longer."
        )
    if text is None:
        raise InputError(f"{name} has lost the text of its recipe. Choose another fruit.")
    recipe = parse_recipe(text, f"recipe {decision.recipe_hash}", taught, entry.default_lane)
    return Kept(entry.time_s, decision, recipe, taught, read_views(path))


def _text(number: int | None) -> str | None:
    return None if number is None else str(number)
