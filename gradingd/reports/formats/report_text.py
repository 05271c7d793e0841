"""A pack-out, and the list of lots, as tables in the terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table

from gradingd.records.log import word
from gradingd.reports import words
from gradingd.reports.formats import remarks
from gradingd.reports.formats.sections import NOT_INSPECTED, Section, kilograms, sections
from gradingd.reports.packout import LotSummary, Packout

# The log has these by their codes, so the terminal gives both.
_CODED = ("downgraded", "not_inspected", "jet_not_confirmed")
_ANY_WIDTH = 10_000
_NAME_WIDTH = 40


def print_packout(packout: Packout) -> None:
    """Print a report."""
    console, total = _console(), packout.total
    amount = f"{total.count:,} fruit" if total.count else remarks.no_fruit(packout)
    amount += f", about {kilograms(total.mass_kg)} kg" if total.measured else ""
    console.print(f"{_safe(remarks.title(packout))}: {amount}", style="bold")
    for line in (
        remarks.when_and_where(packout),
        remarks.graded_with(packout) if total.count else "",
        remarks.masses(packout) if total.weighed else "",
        *remarks.cautions(packout),
        *remarks.describe_gaps(packout.history.gaps),
    ):
        if line:
            console.print(_safe(line))
    for section in sections(packout):
        _print_section(console, section)
    _print_trend(console, packout)
    _print_history(console, packout)


def print_lots(lots: Iterable[LotSummary]) -> None:
    """Print one line for each lot."""
    rows = [
        (lot.lot or "(none)", f"{lot.fruit:,}", remarks.time_span(lot.first_s, lot.last_s))
        for lot in lots
    ]
    _print_table(_console(), ("Lot", "Fruit", "Time"), rows)


def _print_section(console: Console, section: Section) -> None:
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
    grades = (f"{grade}\n{section.by_grade_unit}" for grade in section.by_grade)
    _print_table(console, (section.title, "Fruit", "Share", section.mass_unit, *grades), rows)


def _print_trend(console: Console, packout: Packout) -> None:
    rows = []
    for label, period in zip(remarks.period_labels(packout), packout.trend, strict=True):
        counts = [*(period.grades.get(grade, 0) for grade in packout.grades), period.not_inspected]
        shares = [f"{count / period.count:.1%}" if period.count else "-" for count in counts]
        rows.append((label, f"{period.count:,}", *shares))
    if rows:
        _print_table(console, ("From", "Fruit", *packout.grades, NOT_INSPECTED), rows)


def _print_history(console: Console, packout: Packout) -> None:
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
            _print_table(console, (heading, "Line", "First", "Times", "In all"), rows)


def _console() -> Console:
    # Names are the user's own, so nothing in them may be read as markup.
    # A narrow terminal may wrap a table of many grades, but must not cut it off.
    return Console(markup=False, emoji=False, highlight=False, width=_ANY_WIDTH)


def _safe(text: str) -> str:
    return text if text.isprintable() else word(text)


def _print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(headings[0], min_width=14, max_width=_NAME_WIDTH, overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", min_width=5)
    for row in rows:
        table.add_row(*map(_safe, row))
    console.print()
    console.print(table)
