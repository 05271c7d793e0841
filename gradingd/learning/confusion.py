"""How given grades compare with true ones."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from gradingd.learning.intervals import mean_interval, share, wilson
from gradingd.text_table import text_table

NO_GRADE = "no_grade"


@dataclass(frozen=True, slots=True)
class Confusion:
    """Counts by true and given grade. A fruit that got no grade counts as an error."""

    grades: tuple[str, ...]  # best first
    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def add(self, true: str, given: str | None) -> None:
        """Count one fruit."""
        self.counts[true, given] += 1

    def as_json(self) -> dict[str, Any]:
        """Return the figures, with shares from 0 to 1."""
        tallies = self._tallies()
        right, count = map(sum, zip(*tallies, strict=True))
        return {
            "count": count,
            "right": right,
            "accuracy": right / count,
            "accuracy_interval": wilson(right, count),
            "balanced_accuracy": sum(hits / total for hits, total in tallies) / len(tallies),
            "balanced_accuracy_interval": mean_interval(tallies),
            "grades": self.grades,
            "confusion": {
                true: dict(zip((*self.grades, NO_GRADE), self._row(true), strict=True))
                for true in self.grades
            },
        }

    def as_text(self) -> str:
        """Return the counts, a row for each true grade, and both accuracies with intervals."""
        rows: list[list[object]] = [["true \\ given", *self.grades, "no grade", "right"]]
        for true in self.grades:
            row = self._row(true)
            right = f"{self.counts[true, true] / sum(row):.1%}" if any(row) else None
            rows.append([true, *row, right])
        figures = self.as_json()
        low, high = figures["balanced_accuracy_interval"]
        return (
            f"{text_table(rows)}\naccuracy {share(figures['right'], figures['count'])}\n"
            f"balanced accuracy {figures['balanced_accuracy']:.1%} "
            f"(95% interval {100 * low:.1f}–{100 * high:.1f})"
        )

    def _row(self, true: str) -> list[int]:
        return [self.counts[true, given] for given in (*self.grades, None)]

    def _tallies(self) -> list[tuple[int, int]]:
        rows = ((self.counts[true, true], sum(self._row(true))) for true in self.grades)
        return [(hits, total) for hits, total in rows if total]
