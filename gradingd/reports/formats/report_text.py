"""A pack-out, and the list of lots, as tables in the terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from gradingd.records.log import word
from gradingd.reports import words
from gradingd.reports.formats import remarks
from gradingd.reports.formats.sections import NOT_INSPECTED, Section, kilograms, sections
from gradingd.reports.packout import LotSummary, Packout
from gradingd.text_table import text_table

# The log has these by their codes, so the terminal gives both.
_CODED = ("downgraded", "not_inspected", "jet_not_confirmed")


def print_packout(packout: Packout) -> None:
    """Print a report."""
    total = packout.total
    amount = f"{total.count:,} fruit" if total.count else remarks.no_fruit(packout)
    amount += f", about {kilograms(total.mass_kg)} kg" if total.measured else ""
    print(f"{_safe(remarks.title(packout))}: {amount}")
    for line in (
        remarks.when_and_where(packout),
        remarks.graded_with(packout) if total.count else "",
        remarks.masses(packout) if total.weighed else "",
        *remarks.cautions(packout),
        *remarks.describe_gaps(packout.history.gaps),
    ):
        if line:
            print(_safe(line))
    for section in sections(packout):
        _print_section(section)
    _print_trend(packout)
    _print_history(packout)


def print_lots(lots: Iterable[LotSummary]) -> None:
    """Print one line for each lot."""
    rows = [
        (lot.lot or "(none)", f"{lot.fruit:,}", remarks.time_span(lot.first_s, lot.last_s))
        for lot in lots
    ]
    _print_table(("Lot", "Fruit", "Time"), rows)


def _print_section(section: Section) -> None:
    rows = [
        (
            f"{row.label} ({row.name})" if section.key in _CODED else row.label,
            f"{row.fruit:,}",
            f"{row.share_pct:.1f}%",
            kilograms(row.mass_kg),
            *(figures[place] for figures in section.by_grade.values()),
        )
        for place, row in enumerate(section.rows)
    ]
    grades = (f"{grade} ({section.by_grade_unit})" for grade in section.by_grade)
    _print_table((section.title, "Fruit", "Share", section.mass_unit, *grades), rows)


def _print_trend(packout: Packout) -> None:
    rows = []
    for label, period in zip(remarks.period_labels(packout), packout.trend, strict=True):
        counts = [*(period.grades.get(grade, 0) for grade in packout.grades), period.not_inspected]
        shares = [f"{count / period.count:.1%}" if period.count else "-" for count in counts]
        rows.append((label, f"{period.count:,}", *shares))
    if rows:
        _print_table(("From", "Fruit", *packout.grades, NOT_INSPECTED), rows)


def _print_history(packout: Packout) -> None:
    history = packout.history
    for heading, incidents in (("Stoppage", history.stoppages), ("Alarm", history.alarms)):
        rows = [
            (
                words.fault(each.latest.text) or words.plain(each.latest.name),
                str(each.latest.line or "all"),
                f"{datetime.fromtimestamp(each.first_s):%m-%d %T}",
                f"{each.times:,}",
                words.duration(each.seconds),
            )
            for each in remarks.repeats(incidents)
        ]
        if rows:
            _print_table((heading, "Line", "First", "Times", "In all"), rows)


def _safe(text: str) -> str:
    return text if text.isprintable() else word(text)


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{text_table(map(_safe, row) for row in (headings, *rows))}")
