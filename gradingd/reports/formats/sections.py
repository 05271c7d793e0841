"""A pack-out as titled tables, which the terminal, CSV and HTML reports all show."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gradingd.protocol.events import UNKNOWN_LANE
from gradingd.reports import words
from gradingd.reports.packout import BAND_MM, Packout, Place, Tally

NOT_INSPECTED = "not inspected"
WENT_ROUND = "went round"
UNKNOWN = "unknown: stopped early"
_NO_SIZE = "no size"


class Row(NamedTuple):
    """Some fruit, and its share of all. `name` is for programs, and `label` for people."""

    name: str
    label: str
    fruit: int
    share_pct: float
    mass_kg: float | None


class Section(NamedTuple):
    """`key` names it for programs, and `title` for people."""

    key: str
    title: str
    rows: list[Row]
    by_grade: dict[str, list[str]]  # a further figure for each row, under each grade
    by_grade_unit: str
    mass_unit: str


def sections(packout: Packout) -> list[Section]:
    """Return the tables that have something to show."""
    if not packout.total.count:
        return []
    what_if = packout.what_if
    ungraded = [(NOT_INSPECTED, "Not inspected", total_of(packout.not_inspected.values()))]
    unknown = [(UNKNOWN, "Cannot tell", what_if.unknown)] if what_if else []
    unknown = [row for row in unknown if row[2].count]
    lanes = [
        (str(lane), _lane(packout, lane), tally)
        if lane
        else (UNKNOWN_LANE, "Lane not known", tally)
        for lane, tally in sorted(packout.lanes.items(), key=lambda item: (not item[0], item[0]))
    ]
    again = [(WENT_ROUND, "Graded, but went round", total_of(packout.went_round.values()))]
    grades = [*_named(packout.grades), *ungraded, *(again if packout.went_round else ()), *unknown]
    found = [_section(packout, "grade", "Grade", grades)]
    if what_if:
        moves = {f"{_place(a)} -> {_place(b)}": tally for (a, b), tally in what_if.moves.items()}
        found += [
            _section(packout, "grade_before", "Grade as run", [*_named(what_if.before), *ungraded]),
            _section(packout, "move", "Would move", _named(moves)),
        ]
    uninspected = ((code, words.reason(code), n) for code, n in packout.not_inspected.items())
    jets = ((code, words.valve(code), n) for code, n in packout.jet_not_confirmed.items())
    found += [
        _lots(packout),
        _sizes(packout),
        _downgraded(packout),
        _section(packout, "lane", "Went to", [*lanes, *unknown]),
        _section(packout, "not_inspected", "Not inspected", uninspected),
        _section(packout, "jet_not_confirmed", "Not ejected, or not confirmed", jets),
    ]
    return [section for section in found if section.rows]


def size_grid(packout: Packout) -> dict[str, dict[str, Tally]]:
    """Return each size's fruit by grade. Diameters stand in where no recipe has sizes."""
    if packout.sizes:
        return _grid(packout, packout.grade_sizes, {size: size for size in packout.sizes})
    return diameter_grid(packout)


def diameter_grid(packout: Packout) -> dict[str, dict[str, Tally]]:
    """Return each band of diameters by grade, or nothing where fruit had no scale."""
    seen = {mm for bands in packout.grade_diameters.values() for mm in bands if mm is not None}
    bands = {mm: f"{mm}–{mm + BAND_MM} mm" for mm in sorted(seen)}
    return _grid(packout, packout.grade_diameters, bands) if bands else {}


def total_of(tallies: Iterable[Tally]) -> Tally:
    """Return the sum of some tallies."""
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total


def kilograms(mass_kg: float | None) -> str:
    """Return a mass as the tables show it."""
    return "-" if mass_kg is None else f"{mass_kg:,.1f}"


def _section(
    packout: Packout,
    key: str,
    heading: str,
    tallies: Iterable[tuple[str, str, Tally]],
    by_grade: dict[str, list[str]] | None = None,
    unit: str = "",
) -> Section:
    rows = [
        Row(name, label, tally.count, 100 * tally.count / packout.total.count, tally.mass_kg)
        for name, label, tally in tallies
    ]
    return Section(key, heading, rows, by_grade or {}, unit, packout.mass_unit)


def _named(tallies: Mapping[str, Tally]) -> list[tuple[str, str, Tally]]:
    return [(name, name, tally) for name, tally in tallies.items()]


def _lane(packout: Packout, lane: int) -> str:
    names = {name for recipe, _ in packout.fitted for name in recipe.exits.names[lane - 1 : lane]}
    return ", ".join((f"Lane {lane}", *filter(None, sorted(names))))


def _lots(packout: Packout) -> Section:
    parts = {} if len(packout.lots) == len(packout.selection.lots) == 1 else packout.lots
    rows = [(lot or "", lot or "(none)", part.total) for lot, part in parts.items()]
    shares = {
        grade: [
            f"{part.grades[grade].count / part.total.count:.1%}" if part.total.count else "-"
            for part in parts.values()
        ]
        for grade in packout.grades
    }
    return _section(packout, "lot", "Lot", rows, shares, "share")


def _sizes(packout: Packout) -> Section:
    grid = size_grid(packout)
    totals = {size: total_of(grades.values()) for size, grades in grid.items()}
    masses = {
        grade: [kilograms(grades[grade].mass_kg) for grades in grid.values()]
        for grade in packout.grades
    }
    key = "size" if packout.sizes else "diameter"
    return _section(packout, key, key.capitalize(), _named(totals), masses, packout.mass_unit)


def _downgraded(packout: Packout) -> Section:
    rows = [(code, words.reason(code), tally) for code, tally in packout.downgraded.items()]
    counts = {
        grade: [f"{packout.grade_reasons[grade][code].count:,}" for code in packout.downgraded]
        for grade in packout.grades
        if grade in packout.grade_reasons
    }
    return _section(packout, "downgraded", "Downgraded for", rows, counts, "fruit")


def _grid[K](
    packout: Packout, tallies: Mapping[str, Mapping[K | None, Tally]], names: Mapping[K, str]
) -> dict[str, dict[str, Tally]]:
    rows: list[tuple[K | None, str]] = [*names.items()]
    if any(None in sizes for sizes in tallies.values()):
        rows.append((None, _NO_SIZE))
    return {
        name: {grade: tallies.get(grade, {}).get(key, Tally()) for grade in packout.grades}
        for key, name in rows
    }


def _place(place: Place) -> str:
    return f"{place.grade or NOT_INSPECTED} (lane {place.lane})"
