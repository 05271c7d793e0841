"""The ledger as a file: how it is made, upgraded and opened. Readers see one format only."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gradingd.errors import InputError

LEDGER = "ledger.sqlite"
FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"GRAD")

# `fruit.lane_reached` in SQL, so that it also holds for rows that are older than the column.
_LANE_REACHED = (
    "CASE WHEN valve IN ('none', 'confirmed') THEN lane "
    "WHEN valve NOT IN ('unconfirmed', 'fault') THEN default_lane END"
)
_INDEXES = """
CREATE UNIQUE INDEX decisions_by_fruit ON decisions (connection, line, lap, fruit);
CREATE INDEX decisions_by_time ON decisions (time_s);
"""
# A temporary view takes the place of the table of the same name.
_FORMAT_1_VIEWS = f"""
CREATE TEMP VIEW decisions AS SELECT *, NULL AS defect_count, NULL AS colour_index,
    NULL AS novelty, NULL AS coverage_pct, CAST(0 AS INTEGER) AS weighed,
    CAST(0 AS INTEGER) AS lap, {_LANE_REACHED} AS lane_reached
    FROM main.decisions;
CREATE TEMP VIEW recipes AS SELECT *, NULL AS name FROM main.recipes;
CREATE TEMP VIEW models AS SELECT *, NULL AS name FROM main.models;
"""


def prepare_for_writing(ledger: sqlite3.Connection, path: Path) -> None:
    """Make the tables, or upgrade them, in one transaction."""
    version = _format(ledger, path)
    # With these, a commit outlives the process at once, and waits for no disk.
    ledger.execute("PRAGMA journal_mode = WAL")
    ledger.execute("PRAGMA synchronous = NORMAL")
    ledger.execute("PRAGMA journal_size_limit = 16000000")
    if version != FORMAT_VERSION:
        ledger.executescript(
            f"BEGIN IMMEDIATE; {_script('from_format_1' if version else 'decisions')}"
            f"{_script('history')} {_INDEXES} PRAGMA application_id = {_APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
        )


def is_damage(error: sqlite3.Error) -> bool:
    """Tell whether an error comes from what the file holds."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Return a connection that cannot change the ledger, and needs no right to write beside it."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    wal, shm = Path(f"{path}-wal"), Path(f"{path}-shm")
    if os.access(path.parent, os.W_OK) or (wal.exists() and shm.exists()):
        return sqlite3.connect(address, uri=True)
    # SQLite would have to make those files. Without them, nobody is writing: it is a backup, or
    # another program was the last to close it.
    if not wal.exists():
        return sqlite3.connect(f"{address}&immutable=1", uri=True)
    ledger = sqlite3.connect(f"{address}&vfs=unix-none", uri=True)
    ledger.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the WAL's index in our own memory
    return ledger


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
            if not (version := _format(ledger, path)):
                raise nothing_yet
            if version == 1:
                _show_as_present_format(ledger)
            yield ledger
    except sqlite3.Error as error:
        remedy = "Check its permissions."
        if is_damage(error):
            remedy = "Restore a backup, or save its rows with sqlite3's .recover command."
        raise InputError(f"{path}: the ledger cannot be read: {error}. {remedy}") from error


def _show_as_present_format(ledger: sqlite3.Connection) -> None:
    empty_tables = _script("history").replace("CREATE TABLE", "CREATE TEMP TABLE")
    # One by one, because executescript would end the transaction.
    for statement in (_FORMAT_1_VIEWS + empty_tables).split(";"):
        ledger.execute(statement)


def _format(ledger: sqlite3.Connection, path: Path) -> int:
    """Return 0 for an empty database. Refuse one that we must neither read nor write."""
    if ledger.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
        return 0
    if ledger.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: this is not a gradingd ledger. Move it away.")
    version: int = ledger.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: this ledger has format {version}, but this gradingd reads up to "
            f"{FORMAT_VERSION}. Upgrade gradingd."
        )
    return version


def _script(name: str) -> str:
    text = (Path(__file__).parent / "sql" / f"{name}.sql").read_text()
    return text.format(lane_reached=_LANE_REACHED)
