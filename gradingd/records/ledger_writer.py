"""Writing the ledger. While it cannot be written, rows wait in memory, and then become a gap."""

import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from gradingd.errors import InputError
from gradingd.protocol.events import Rules
from gradingd.records import ledger, ledger_file
from gradingd.records.gaps import Gaps
from gradingd.records.ledger import Entry, Missing

MAX_WAITING = 20_000  # over half an hour of one line, in about 30 MB
_RETRY_S = 1.0
_SAME_GAP_S = 10.0
_SPARE_BYTES = 256 << 10

_INSERT = (
    f"INSERT OR IGNORE INTO decisions ({ledger.ENTRY_COLUMNS}) "
    f"VALUES (?{', ?' * ledger.ENTRY_COLUMNS.count(',')})"
)


class LedgerWriter:
    """`fault` says why the last commit failed. A fruit that is added twice is stored once."""

    def __init__(self, state_dir: Path, max_waiting: int = MAX_WAITING) -> None:
        self.fault: str | None = None
        self._path = state_dir / ledger.LEDGER
        self._spare = state_dir / "ledger.spare"
        self._max_waiting = max_waiting
        self._connection: sqlite3.Connection | None = None
        self._rules: list[Rules] = []
        self._entries: list[Entry] = []
        self._gaps = Gaps()
        self._retry_s = 0.0

    def add_rules(self, rules: Rules) -> None:
        """Queue a model and a recipe for the next commit."""
        if rules not in self._rules:
            self._rules.append(rules)

    def add(self, entry: Entry) -> None:
        """Queue a decision for the next commit."""
        if len(self._entries) < self._max_waiting:
            self._entries.append(entry)
        else:
            self._lose([entry])

    def add_gap(self, missing: Missing) -> None:
        """Queue a gap for the next commit."""
        self._gaps.add(missing)

    def commit(self) -> None:
        """Store what is queued. After a failure, it tries only once a second."""
        if self.fault is None or time.monotonic() >= self._retry_s:
            self._attempt()

    def close(self) -> None:
        """Store what is left or, failing that, at least how much was lost."""
        self._attempt()
        if self.fault:
            with suppress(OSError):
                self._spare.unlink()
            self._attempt()
        if self.fault:
            self._lose(self._entries)
            self._entries = []
            self._attempt()
        if self._connection is None:
            return
        # The last writer to leave deletes the -wal and -shm files, and without them an operator
        # who may not write here cannot read. A reader that leaves last has to let them stay.
        with suppress(sqlite3.Error), closing(ledger_file.connect_read_only(self._path)) as reader:
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            reader.execute("PRAGMA user_version")
            self._connection.close()

    def _lose(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            where = (entry.decision.lot, entry.decision.fruit.line, entry.time_s, entry.time_s)
            self._gaps.add(Missing("ledger", "the ledger could not be written", *where, 1))

    def _attempt(self) -> None:
        gaps = self._gaps.take()
        try:
            self._connection = self._connection or self._open()
            with self._connection:
                self._insert(self._connection, gaps)
        except InputError as error:
            self.fault = str(error)
        except (OSError, sqlite3.Error) as error:
            self.fault = f"{self._path} cannot be written: {error}. Check the disk's free space."
        else:
            self.fault, self._rules, self._entries, gaps = None, [], [], []
        for missing in gaps:
            self._gaps.add(missing)
        self._retry_s = time.monotonic() + _RETRY_S

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, timeout=0.2)
        try:
            ledger_file.prepare_for_writing(connection, self._path)
        except BaseException:
            connection.close()
            raise
        # Room that is given back if we must stop on a full disk, so that the gap can be stored.
        with suppress(OSError):
            self._spare.write_bytes(bytes(_SPARE_BYTES))
        return connection

    def _insert(self, connection: sqlite3.Connection, gaps: list[Missing]) -> None:
        for rules in self._rules:
            recipe = (rules.recipe_hash, rules.recipe_text, rules.recipe_name)
            connection.execute("INSERT OR REPLACE INTO recipes VALUES (?, ?, ?)", recipe)
            model = (rules.model_hash, ledger.taught_to_column(rules.taught), rules.model_name)
            connection.execute("INSERT OR REPLACE INTO models VALUES (?, ?, ?)", model)
        if self._entries:
            connection.executemany(_INSERT, map(ledger.entry_to_row, self._entries))
        for missing in gaps:
            values = {**missing._asdict(), "since_s": missing.first_s - _SAME_GAP_S}
            lengthened = connection.execute(
                "UPDATE gaps SET last_s = max(last_s, :last_s), count = count + :fruit "
                "WHERE id = (SELECT max(id) FROM gaps WHERE last_s >= :since_s "
                "AND record = :record AND cause = :cause AND lot IS :lot AND line IS :line)",
                values,
            )
            if not lengthened.rowcount:
                connection.execute("INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", missing)
