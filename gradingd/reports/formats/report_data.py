"""A pack-out for programs and spreadsheets: as JSON and as CSV, and its fruit one by one."""

import csv
import sqlite3
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, TextIO

from gradingd.protocol.events import UNKNOWN_LANE
from gradingd.records import ledger
from gradingd.reports.formats.sections import NOT_INSPECTED, diameter_grid, sections, size_grid
from gradingd.reports.history import Incident
from gradingd.reports.packout import LotSummary, Packout, Tally, WhatIf
from gradingd.reports.regrade import Regrader
from gradingd.reports.selection import Selection

# Each heading of the fruit's CSV, with its column of the ledger. The texts may be users' own.
_FRUIT_TEXTS = {name: name for name in ("lot", "grade", "size", "reason", "valve", "source")} | {
    "limit": "deciding_limit",
    "model": "model_hash",
    "recipe": "recipe_hash",
}
_FRUIT_NUMBERS = {name: name for name in ("connection", "line", "fruit", "lap")} | {
    "lane": "lane",
    "lane_reached": "lane_reached",
}


def lot_as_object(summary: LotSummary) -> dict[str, Any]:
    """Return one entry of the list of lots as JSON holds it."""
    first, last = _iso_time(summary.first_s), _iso_time(summary.last_s)
    return {"lot": summary.lot, "first": first, "last": last, "count": summary.fruit}


def as_object(packout: Packout) -> dict[str, Any]:
    """Return the report as JSON holds it."""
    first_s, last_s = packout.fruit_s or (None, None)
    sizes, diameters = size_grid(packout), diameter_grid(packout)
    return {
        "lot": packout.lot,
        "lines": packout.lines,
        "since": _iso_time(packout.selection.span.since_s),
        "until": _iso_time(packout.selection.span.until_s),
        "first": _iso_time(first_s),
        "last": _iso_time(last_s),
        **_tally(packout.total),
        "mass_is_estimated": not 0 < packout.total.measured == packout.total.weighed,
        "weighed": packout.total.weighed,
        "lots": [
            {
                "lot": lot,
                **_tally(part.total),
                "grades": _tallies({grade: part.grades[grade] for grade in packout.grades}),
                "not_inspected": _tally(part.not_inspected),
            }
            for lot, part in packout.lots.items()
        ],
        "grades": _tallies(packout.grades),
        "sizes": _tallies(packout.sizes),
        "grade_sizes": _by_grade({size: sizes[size] for size in packout.sizes}),
        "grade_diameters": _by_grade(diameters),
        "lanes": _tallies({lane or UNKNOWN_LANE: each for lane, each in packout.lanes.items()}),
        "missed_lane": _tally(packout.missed_lane),
        "went_round": _tallies(packout.went_round),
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
        "stoppages": [
            {"cause": each.name, **_incident(each)} for each in packout.history.stoppages
        ],
        "alarms": [{"name": each.name, **_incident(each)} for each in packout.history.alarms],
        "gaps": [
            {
                "record": gap.record,
                "cause": gap.cause,
                "line": gap.line,
                "first": _iso_time(gap.first_s),
                "last": _iso_time(gap.last_s),
                "count": gap.fruit,
            }
            for gap in packout.history.gaps
        ],
        "models": packout.models,
        "recipes": packout.recipes,
        "names": packout.names,
        "what_if": packout.what_if and _what_if(packout.what_if),
    }


def write_csv(file: TextIO, packout: Packout) -> None:
    """Write the report as one table, whose `section` column a spreadsheet can filter on."""
    writer, total = csv.writer(file), packout.total
    writer.writerow(("lot", "section", "name", "time", "count", "share_pct", "mass_kg", "seconds"))

    def write(section: str, name: str, time_s: float | None, *numbers: float | None) -> None:
        padded = (*numbers, None, None, None)[:4]
        writer.writerow((_inert(packout.lot), section, _inert(name), _iso_time(time_s), *padded))

    write("total", "", packout.fruit_s and packout.fruit_s[0], total.count, 100, total.mass_kg)
    for section in sections(packout):
        for row in section.rows:
            write(section.key, row.name, None, row.fruit, round(row.share_pct, 2), row.mass_kg)
    key = "size" if packout.sizes else "diameter"
    grid = size_grid(packout)
    for grade in packout.grades:
        for size, grades in grid.items():
            count, mass_kg = grades[grade].count, grades[grade].mass_kg
            share_pct = round(100 * count / total.count, 2)
            write(f"grade_{key}", f"{grade}, {key} {size}", None, count, share_pct, mass_kg)
    for period in packout.trend:
        counts = {grade: period.grades.get(grade, 0) for grade in packout.grades}
        for name, count in (*counts.items(), (NOT_INSPECTED, period.not_inspected)):
            share = round(100 * count / period.count, 2) if period.count else None
            write("trend", name, period.start_s, count, share)
    history = packout.history
    for kind, incidents in (("stoppage", history.stoppages), ("alarm", history.alarms)):
        for incident in incidents:
            name = f"{incident.name}, line {incident.line}" if incident.line else incident.name
            write(kind, name, incident.first_s, None, None, None, round(incident.seconds, 1))
    for gap in history.gaps:
        write("gap", f"{gap.record}: {gap.cause}", gap.first_s, gap.fruit)


def write_fruit_csv(
    file: TextIO, connection: sqlite3.Connection, selection: Selection, regrader: Regrader | None
) -> None:
    """Write one row for each fruit, in the ledger's order, holding none of them in memory."""
    texts, numbers = len(_FRUIT_TEXTS), len(_FRUIT_NUMBERS)
    headings = ["time", *_FRUIT_TEXTS, *_FRUIT_NUMBERS, *ledger.MEASUREMENT_COLUMNS.split(", ")]
    writer = csv.writer(file)
    writer.writerow(headings + (["what_if_grade", "what_if_lane"] if regrader else []))
    where, values = selection.where()
    rows = connection.execute(
        "SELECT CAST(time_s AS INTEGER), grade, model_hash, default_lane, "
        f"{', '.join((_FRUIT_TEXTS | _FRUIT_NUMBERS).values())}, {ledger.MEASUREMENT_COLUMNS} "
        f"FROM decisions WHERE id IN (SELECT id FROM decisions WHERE {where}) ORDER BY id",
        values,
    )
    for second, grade, model_hash, default_lane, *row in rows:
        measured = row[texts + numbers :]
        cells = [_iso_time(second), *map(_inert, row[:texts]), *row[texts : texts + numbers]]
        cells += [value and round(value, 3) for value in measured]
        if regrader and grade is None:
            cells += ["", regrader.fit(model_hash, default_lane).recipe.default_lane]
        elif regrader:
            new = regrader.regrade(model_hash, default_lane, ledger.row_to_measurements(measured))
            cells += [_inert(new.grade), new.lane] if new else ["", ""]
        writer.writerow(cells)


@lru_cache(maxsize=1)  # many fruit share a second
def _iso_time(time_s: float | None) -> str | None:
    if time_s is None:
        return None
    return datetime.fromtimestamp(time_s).astimezone().isoformat(timespec="seconds")


def _inert(text: str | None) -> str | None:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if text and text.lstrip().startswith(("=", "+", "-", "@")) else text


def _tally(tally: Tally) -> dict[str, Any]:
    return {"count": tally.count, "mass_kg": tally.mass_kg}


def _tallies[K](tallies: Mapping[K, Tally]) -> dict[str, Any]:
    return {str(key): _tally(tally) for key, tally in tallies.items()}


def _by_grade(grid: Mapping[str, Mapping[str, Tally]]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for size, grades in grid.items():
        for grade, tally in grades.items():
            found.setdefault(grade, {})[size] = _tally(tally)
    return found


def _incident(incident: Incident) -> dict[str, Any]:
    return {
        "line": incident.line,
        "text": incident.text,
        "first": _iso_time(incident.first_s),
        "last": _iso_time(incident.last_s),
        "seconds": round(incident.seconds, 1),
    }


def _what_if(what_if: WhatIf) -> dict[str, Any]:
    return {
        "recipe": what_if.recipe,
        "grades_before": _tallies(what_if.before),
        "moved": what_if.moved,
        "changed_lane": what_if.changed_lane,
        "moves": [
            {"from": before._asdict(), "to": after._asdict(), **_tally(tally)}
            for (before, after), tally in what_if.moves.items()
        ],
        "unknown": _tally(what_if.unknown),
    }
