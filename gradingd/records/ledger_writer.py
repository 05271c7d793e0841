"""Writing the ledger. While it cannot be written, rows wait in memory, and then become a gap."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gradingd.errors import InputError
from gradingd.protocol.events import Rules
from gradingd.records import ledger
from gradingd.records.gaps import Gaps
from gradingd.records.ledger import Entry, Missing
from gradingd.records.ledger_guard import LedgerGuard

MAX_WAITING = 20_000  # over half an hour of one line
_MAX_STATEMENTS = 1000
_RETRY_S = 1.0
_SAME_GAP_S = 10.0

_INSERT = (
    f"INSERT OR IGNORE INTO decisions ({ledger.ENTRY_COLUMNS}) "
    f"VALUES (?{', ?' * ledger.ENTRY_COLUMNS.count(',')})"
)

Statement = tuple[str, Mapping[str, object]]


class LedgerWriter:
    """`fault` says why the last commit failed. A fruit that is added twice is stored once."""

    def __init__(self, state_dir: Path, max_waiting: int = MAX_WAITING) -> None:
        self.fault: str | None = None
        self.file = LedgerGuard(state_dir)
        self._max_waiting = max_waiting
        self._entries: list[Entry] = []
        self._statements: list[Statement] = []
        self._kept: dict[object, Statement] = {}
        self._changed: set[object] = set()
        self._kept_in: sqlite3.Connection | None = None
        self._gaps = Gaps()
        self._at_risk = Gaps()  # the first `_tallied` of the entries
        self._tallied = 0
        self._retry_s = 0.0

    def add(self, entry: Entry) -> None:
        """Queue a decision for the next commit."""
        if len(self._entries) < self._max_waiting:
            self._entries.append(entry)
        else:
            _tally([entry], self._gaps)

    def add_gap(self, missing: Missing) -> None:
        """Queue a gap for the next commit."""
        self._gaps.add(missing)

    def add_rules(self, rules: Rules) -> None:
        """Queue a model and a recipe for the next commit."""
        taught = ledger.taught_to_column(rules.taught)
        for table, *values in (
            ("recipes", rules.recipe_hash, rules.recipe_text, rules.recipe_name),
            ("models", rules.model_hash, taught, rules.model_name),
        ):
            statement = f"REPLACE INTO {table} VALUES (:hash, :content, :name)"
            row = dict(zip(("hash", "content", "name"), values, strict=True))
            self.keep((table, row["hash"]), statement, row)

    def execute(self, statement: str, values: Mapping[str, object]) -> None:
        """Queue a statement for the next commit."""
        self._statements.append((statement, values))

    def keep(self, key: object, statement: str, values: Mapping[str, object]) -> None:
        """Queue a row that replaces the last with its key, and that any new ledger also gets."""
        self._kept[key] = (statement, values)
        self._changed.add(key)

    def commit(self) -> None:
        """Store what is queued. After a failure, it tries only once a second."""
        if self.fault is None or time.monotonic() >= self._retry_s:
            self._attempt()
        del self._statements[_MAX_STATEMENTS:]

    def unsaved(self) -> tuple[list[Missing], list[Statement]]:
        """Return what a successor must store if we die now. Waiting rows count as a gap."""
        _tally(self._entries[self._tallied :], self._at_risk)
        self._tallied = len(self._entries)
        return [*self._gaps.peek(), *self._at_risk.peek()], list(self._statements)

    def close(self) -> None:
        """Store what is left or, failing that, at least how much was lost."""
        self._attempt()
        if self.fault:
            self.file.free_spare_room()
            self._attempt()
        if self.fault:
            _tally(self._entries, self._gaps)
            self._forget_entries()
            self._attempt()
        with suppress(sqlite3.Error):
            self.file.close()

    def _forget_entries(self) -> None:
        self._entries, self._at_risk, self._tallied = [], Gaps(), 0

    def _attempt(self) -> None:
        try:
            self.file.write(self._insert)
        except InputError as error:
            self.fault = str(error)
        else:
            self.fault, self._gaps = None, Gaps()
            self._forget_entries()
            self._statements.clear()
            self._changed.clear()
        self._retry_s = time.monotonic() + _RETRY_S

    def _insert(self, connection: sqlite3.Connection) -> None:
        if connection is not self._kept_in:
            self._kept_in, self._changed = connection, set(self._kept)
        for statement in (*self._statements, *map(self._kept.__getitem__, self._changed)):
            connection.execute(*statement)
        if self._entries:
            connection.executemany(_INSERT, map(ledger.entry_to_row, self._entries))
        for missing in self._gaps.peek():
            values = {**missing._asdict(), "since_s": missing.first_s - _SAME_GAP_S}
            lengthened = connection.execute(
                "UPDATE gaps SET last_s = max(last_s, :last_s), count = count + :fruit "
                "WHERE id = (SELECT max(id) FROM gaps WHERE last_s >= :since_s "
                "AND record = :record AND cause = :cause AND lot IS :lot AND line IS :line)",
                values,
            )
            if not lengthened.rowcount:
                connection.execute("INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", missing)


def _tally(entries: Iterable[Entry], gaps: Gaps) -> None:
    for entry in entries:
        where = (entry.decision.lot, entry.decision.fruit.line, entry.time_s, entry.time_s)
        gaps.add(Missing("ledger", "the ledger could not be written", *where, 1))
