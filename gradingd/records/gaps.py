"""A tally of fruit that the records lack, which stays small however long the trouble lasts."""

from collections.abc import Iterator

from gradingd.records.ledger import Missing


class Gaps:
    """Holds one Missing for each record, cause, lot and line."""

    def __init__(self) -> None:
        self._gaps: dict[tuple[str, str, str | None, int | None], Missing] = {}

    def __iter__(self) -> Iterator[Missing]:
        return iter(self._gaps.values())

    def note(self, record: str, cause: str, lot: str | None, line: int, time_s: float) -> None:
        """Count one fruit."""
        self.add(Missing(record, cause, lot, line, time_s, time_s, 1))

    def add(self, missing: Missing) -> None:
        """Count a run of fruit."""
        key = missing[:4]
        if earlier := self._gaps.get(key):
            missing = missing._replace(
                first_s=min(earlier.first_s, missing.first_s),
                last_s=max(earlier.last_s, missing.last_s),
                fruit=earlier.fruit + missing.fruit,
            )
        self._gaps[key] = missing
