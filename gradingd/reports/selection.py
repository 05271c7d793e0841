"""Which fruit a report is about: some lots, a span of time, or both, on one line or on all."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from gradingd.records.ledger import choose_lot
from gradingd.reports.span import Span


class Selection(NamedTuple):
    """No lots means any lot, and None among them stands for the fruit that is in no lot."""

    lots: tuple[str | None, ...]
    line: int | None
    span: Span

    def where(
        self, first: str = "time_s", last: str = "time_s"
    ) -> tuple[str, list[str | float | None]]:
        """Return the SQL condition and its values, for rows that last from `first` to `last`."""
        # Only what was asked for is written out, so that SQLite can use the index for it.
        terms, values = ["TRUE"], list[str | float | None](self.lots)
        if self.lots:
            no_lot = " OR lot IS NULL" if None in self.lots else ""
            terms.append(f"(lot IN ({', '.join('?' * len(self.lots))}){no_lot})")
        for term, value in (
            ("line = ?", self.line),
            (f"{last} >= ?", self.span.since_s),
            (f"{first} < ?", self.span.until_s),
        ):
            if value is not None:
                terms.append(term)
                values.append(value)
        return " AND ".join(terms), values


def select(
    ledger: sqlite3.Connection, names: Sequence[str], line: int | None, span: Span
) -> Selection:
    """Check the lots' names. With neither names nor a span, take the lot of the latest fruit."""
    if not names and span == Span():
        return Selection((choose_lot(ledger, None),), line, span)
    return Selection(tuple(dict.fromkeys(choose_lot(ledger, name) for name in names)), line, span)
