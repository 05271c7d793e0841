"""A pack-out, and the list of lots, as tables in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from gradingd.records.log import word
from gradingd.reports.packout import LotSummary, Packout
from gradingd.reports.sections import (
    NOT_INSPECTED,
    describe_gap,
    period_label,
    remarks,
    sections,
    time_span,
)


def print_packout(packout: Packout) -> None:
    """Print a lot's report."""
    console = _console()
    mass = "" if packout.total.mass_kg is None else f", {packout.total.mass_kg:,.1f} kg"
    title = f"Lot {_lot(packout.lot)}: {packout.total.count:,} fruit{mass}"
    console.print(title, style="bold", soft_wrap=True)
    lines = ", ".join(map(str, packout.lines))
    console.print(f"{time_span(packout.first_s, packout.last_s)}, line {lines}")
    for remark in (*remarks(packout), *map(describe_gap, packout.gaps)):
        console.print(remark, soft_wrap=True)
    for section in sections(packout):
        rows = [
            (
                row.name,
                f"{row.fruit:,}",
                f"{row.share_pct:.1f}%",
                "-" if row.mass_kg is None else f"{row.mass_kg:,.1f}",
                *(f"{counts[place]:,}" for counts in section.columns.values()),
            )
            for place, row in enumerate(section.rows)
        ]
        _print_table(console, (section.title, "Fruit", "Share", "kg", *section.columns), rows)
    trend = []
    for period in packout.trend:
        counts = [*(period.grades.get(grade, 0) for grade in packout.grades), period.not_inspected]
        shares = [f"{count / period.count:.1%}" if period.count else "-" for count in counts]
        trend.append((period_label(packout, period.start_s), f"{period.count:,}", *shares))
    _print_table(console, ("From", "Fruit", *packout.grades, NOT_INSPECTED), trend)


def print_lots(lots: Iterable[LotSummary]) -> None:
    """Print one line for each lot."""
    rows = [(_lot(lot.lot), f"{lot.fruit:,}", time_span(lot.first_s, lot.last_s)) for lot in lots]
    _print_table(_console(), ("Lot", "Fruit", "Time"), rows)


def _console() -> Console:
    # Names are the user's own, so nothing in them may be read as markup.
    return Console(markup=False, emoji=False, highlight=False)


def _lot(lot: str | None) -> str:
    if lot is None:
        return "(none)"
    return lot if lot.isprintable() else word(lot)


def _print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(headings[0], min_width=18, overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", min_width=7, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print()
    console.print(table)
