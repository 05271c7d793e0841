"""A pack-out for programs and spreadsheets: as JSON and as CSV."""

import csv
import io
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar

from gradingd.reports.packout import LotSummary, Packout, Tally, WhatIf
from gradingd.reports.sections import NOT_INSPECTED, sections

K = TypeVar("K")


def lot_as_object(summary: LotSummary) -> dict[str, Any]:
    """Return one entry of the list of lots as JSON holds it."""
    first, last = _iso_time(summary.first_s), _iso_time(summary.last_s)
    return {"lot": summary.lot, "first": first, "last": last, "count": summary.fruit}


def as_object(packout: Packout) -> dict[str, Any]:
    """Return the report as JSON holds it."""
    grade_sizes: dict[str, dict[str, Any]] = {}
    for (grade, size), tally in packout.grade_sizes.items():
        grade_sizes.setdefault(grade, {})[size] = _tally(tally)
    return {
        "lot": packout.lot,
        "lines": packout.lines,
        "first": _iso_time(packout.first_s),
        "last": _iso_time(packout.last_s),
        **_tally(packout.total),
        "grades": _tallies(packout.grades),
        "sizes": _tallies(packout.sizes),
        "grade_sizes": grade_sizes,
        "lanes": _tallies(packout.lanes),
        "downgraded": _tallies(packout.downgraded),
        "not_inspected": _tallies(packout.not_inspected),
        "jet_not_confirmed": _tallies(packout.jet_not_confirmed),
        "stopped_early": _tally(packout.stopped_early),
        "period_s": packout.period_s,
        "trend": [
            {
                "start": _iso_time(period.start_s),
                "count": period.count,
                "grades": {grade: period.grades.get(grade, 0) for grade in packout.grades},
                "not_inspected": period.not_inspected,
            }
            for period in packout.trend
        ],
        "gaps": [
            {
                "record": gap.record,
                "cause": gap.cause,
                "line": gap.line,
                "first": _iso_time(gap.first_s),
                "last": _iso_time(gap.last_s),
                "count": gap.fruit,
            }
            for gap in packout.gaps
        ],
        "models": packout.models,
        "recipes": list(packout.recipes),
        "what_if": packout.what_if and _what_if(packout.what_if),
    }


def as_csv(packout: Packout) -> str:
    """Return the report as one table, whose `section` column a spreadsheet can filter on."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("lot", "section", "name", "time", "count", "share_pct", "mass_kg"))

    def write(section: str, name: str, time_s: float | None, *numbers: float | None) -> None:
        time = "" if time_s is None else _iso_time(time_s)
        writer.writerow((_inert(packout.lot or ""), section, _inert(name), time, *numbers))

    write("total", "", packout.first_s, packout.total.count, 100, packout.total.mass_kg)
    for section in sections(packout):
        for row in section.rows:
            write(section.key, row.name, None, row.fruit, round(row.share_pct, 2), row.mass_kg)
    for (grade, size), tally in packout.grade_sizes.items():
        share = round(100 * tally.count / packout.total.count, 2)
        write("grade_size", f"{grade}, size {size}", None, tally.count, share, tally.mass_kg)
    for period in packout.trend:
        counts = {grade: period.grades.get(grade, 0) for grade in packout.grades}
        for name, count in (*counts.items(), (NOT_INSPECTED, period.not_inspected)):
            share_pct = round(100 * count / period.count, 2) if period.count else None
            write("trend", name, period.start_s, count, share_pct, None)
    for gap in packout.gaps:
        write("gap", f"{gap.record}: {gap.cause}", gap.first_s, gap.fruit, None, None)
    return text.getvalue()


def _iso_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s).astimezone().isoformat(timespec="seconds")


def _inert(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _tally(tally: Tally) -> dict[str, Any]:
    return {"count": tally.count, "mass_kg": tally.mass_kg}


def _tallies(tallies: Mapping[K, Tally]) -> dict[str, Any]:
    return {str(key): _tally(tally) for key, tally in tallies.items()}


def _what_if(what_if: WhatIf) -> dict[str, Any]:
    return {
        "recipe": what_if.recipe,
        "grades_before": _tallies(what_if.before),
        "moved": what_if.moved,
        "moves": [
            {"from": before._asdict(), "to": after._asdict(), **_tally(tally)}
            for (before, after), tally in what_if.moves.items()
        ],
        "unknown": _tally(what_if.unknown),
    }
