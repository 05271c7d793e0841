"""A pack-out as titled tables, which the terminal, CSV and HTML reports all show."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from gradingd.records.ledger import Missing
from gradingd.reports.packout import Packout, Place, Tally

NOT_INSPECTED = "not inspected"
UNKNOWN = "unknown: stopped early"


class Row(NamedTuple):
    """Some fruit, and its share of the lot."""

    name: str
    fruit: int
    share_pct: float
    mass_kg: float | None


class Section(NamedTuple):
    """`key` names it for programs, and `title` for people."""

    key: str
    title: str
    rows: list[Row]
    columns: dict[str, list[int]]  # further counts, one for each row, under these headings


def sections(packout: Packout) -> list[Section]:
    """Return the tables that have something to show."""

    def section(key: str, title: str, tallies: Iterable[tuple[str, Tally]]) -> Section:
        rows = [
            Row(name, tally.count, 100 * tally.count / packout.total.count, tally.mass_kg)
            for name, tally in tallies
        ]
        return Section(key, title, rows, {})

    what_if = packout.what_if
    ungraded = [(NOT_INSPECTED, total_of(packout.not_inspected.values()))]
    unknown = [(UNKNOWN, what_if.unknown)] if what_if and what_if.unknown.count else []
    lanes = [(str(lane), tally) for lane, tally in packout.lanes.items()]
    sizes = section("size", "Size", packout.sizes.items())
    for grade in packout.grades:
        sizes.columns[grade] = [packout.grade_sizes[grade, size].count for size in packout.sizes]
    found = [section("grade", "Grade", [*packout.grades.items(), *ungraded, *unknown])]
    if what_if:
        moves = [(f"{_place(a)} -> {_place(b)}", tally) for (a, b), tally in what_if.moves.items()]
        found += [
            section("grade_before", "Grade as run", [*what_if.before.items(), *ungraded]),
            section("move", "Would move", moves),
        ]
    found += [
        section("lane", "Lane", [*lanes, *unknown]),
        section("downgraded", "Downgraded for", packout.downgraded.items()),
        section("not_inspected", "Not inspected", packout.not_inspected.items()),
        section("jet_not_confirmed", "Jet not confirmed", packout.jet_not_confirmed.items()),
        sizes,
    ]
    return [section for section in found if section.rows]


def total_of(tallies: Iterable[Tally]) -> Tally:
    """Return the sum of some tallies."""
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total


def remarks(packout: Packout) -> list[str]:
    """Return what a reader must know to trust the tables."""
    found = []
    if what_if := packout.what_if:
        moved = f"{what_if.moved:,} fruit" if what_if.moved else "nothing"
        found.append(f"What if: with {what_if.recipe}, {moved} would move.")
        if what_if.unknown.count:
            found.append(
                f"For {what_if.unknown.count:,} fruit the inspection stopped too early to tell."
            )
    elif packout.stopped_early.count:
        found.append(
            f"Inspection stopped early for {packout.stopped_early.count:,} fruit that was "
            "already bound for the worst grade."
        )
    if len(packout.recipes) > 1 or len(packout.models) > 1:
        found.append("More than one recipe or model graded this lot.")
    if 0 < packout.total.weighed < packout.total.count:
        found.append(
            f"Masses leave out {packout.total.count - packout.total.weighed:,} fruit "
            "that could not be measured."
        )
    return found


def describe_gap(gap: Missing) -> str:
    """Put a gap into a sentence."""
    record = {"views": "kept views", "stream": "recording"}.get(gap.record, gap.record)
    whose = "the service" if gap.line is None else f"line {gap.line}"
    return (
        f"Gap: {gap.fruit:,} fruit of {whose} missing from the {record}, "
        f"{time_span(gap.first_s, gap.last_s)} ({gap.cause})."
    )


def time_span(first_s: float, last_s: float) -> str:
    """Return two local times, with the date said once if they share it."""
    first, last = datetime.fromtimestamp(first_s), datetime.fromtimestamp(last_s)
    day = "" if first.date() == last.date() else f"{last:%Y-%m-%d} "
    return f"{first:%Y-%m-%d %H:%M:%S} to {day}{last:%H:%M:%S}"


def period_label(packout: Packout, start_s: float) -> str:
    """Return a period's start, as briefly as this lot's length allows."""
    if packout.last_s - packout.first_s > 20 * 3600:
        return f"{datetime.fromtimestamp(start_s):%m-%d %H:%M}"
    return datetime.fromtimestamp(start_s).strftime("%X" if packout.period_s < 60 else "%H:%M")


def _place(place: Place) -> str:
    return f"{place.grade or NOT_INSPECTED} (lane {place.lane})"
