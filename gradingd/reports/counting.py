"""Counts the ledger's lots, and a pack-out in a single pass."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gradingd.control.recipe import Recipe, parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import Reason, ValveOutcome, lane_reached
from gradingd.records import ledger
from gradingd.reports.history import history_of
from gradingd.reports.packout import (
    BAND_MM,
    Fitted,
    LotPart,
    LotSummary,
    Move,
    Packout,
    Period,
    Place,
    Tally,
    WhatIf,
)
from gradingd.reports.regrade import Regrader
from gradingd.reports.selection import Selection
from gradingd.reports.span import Span

_MAX_PERIODS = 24
_PERIODS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
_DAY_S = 86400
_JET_DID_ITS_PART = (ValveOutcome.NONE, ValveOutcome.CONFIRMED)


class _Kind(NamedTuple):
    """All that the report tells apart about a fruit. Up to `size`, these are _KIND's columns."""

    period: int
    lot: str | None
    line: int
    recipe_hash: str | None
    valve: str
    complete: bool
    band_mm: int | None
    model_hash: str | None
    default_lane: int
    grade: str | None
    lane: int
    reason: str
    size: str | None
    regraded: tuple[str | None, int, str, str | None] | None = None  # the last four, if known


_KIND = (
    "CAST((time_s - ?) / ? AS INTEGER), lot, line, recipe_hash, valve, complete, "
    f"CAST(diameter_mm / {BAND_MM} AS INTEGER) * {BAND_MM}, "
    "model_hash, default_lane, grade, lane, reason, size"
)
_MODEL, _DEFAULT_LANE, _GRADE, _MASS = map(
    _Kind._fields.index, ("model_hash", "default_lane", "grade", "regraded")
)


def list_lots(connection: sqlite3.Connection) -> list[LotSummary]:
    """Return every lot, oldest first. It reads the index and two rows a lot."""
    rows = connection.execute(
        "SELECT seen.lot, first.time_s, last.time_s, seen.fruit FROM (SELECT lot, min(id) AS low, "
        "max(id) AS high, count(*) AS fruit FROM decisions GROUP BY lot) AS seen "
        "JOIN decisions AS first ON first.id = low JOIN decisions AS last ON last.id = high "
        "UNION ALL SELECT lot, min(started_s), max(started_s), 0 FROM lots "
        "WHERE NOT EXISTS (SELECT 1 FROM decisions WHERE lot = lots.lot) GROUP BY lot ORDER BY 2"
    )
    return [LotSummary(*row) for row in rows]


def pack_out(
    connection: sqlite3.Connection, selection: Selection, regrader: Regrader | None = None
) -> Packout:
    """Count the chosen fruit. Memory does not grow with its number."""
    where, values = selection.where()
    first_s, last_s = connection.execute(
        f"SELECT min(time_s), max(time_s) FROM decisions WHERE {where}", values
    ).fetchone()
    fruit_s = None if first_s is None else (first_s, last_s)
    if not fruit_s:
        _refuse_wrong_line(connection, selection)
    period_s, trend = _periods(*fruit_s) if fruit_s else (1, [])
    kinds = _tally(connection, selection, trend[0].start_s, period_s, regrader) if trend else {}
    lines = sorted({kind.line for kind in kinds})
    history = history_of(connection, selection, lines, fruit_s)
    what_if = WhatIf(regrader.name) if regrader else None
    packout = Packout(selection, fruit_s, period_s, trend, lines, history, what_if)
    packout.lots.update((lot, LotPart()) for lot in selection.lots)
    in_time = sorted(kinds, key=lambda kind: kind.period)
    _note_rules(connection, packout, in_time, regrader)
    circular = {recipe.hash for recipe, _ in packout.fitted if recipe.exits.recirculates}
    for kind in in_time:
        _count(packout, kind, kinds[kind], regrader, kind.recipe_hash in circular)
    for tallies in (packout.downgraded, packout.not_inspected, packout.jet_not_confirmed):
        _commonest_first(tallies)
    if what_if:
        _commonest_first(what_if.moves)
    return packout


def _refuse_wrong_line(connection: sqlite3.Connection, selection: Selection) -> None:
    if selection.line and selection.span == Span():
        where, values = selection.where()
        if not connection.execute(f"SELECT 1 FROM lots WHERE {where}", values).fetchone():
            raise InputError(f"This lot has no fruit on line {selection.line}. Leave out --line.")


def _periods(first_s: float, last_s: float) -> tuple[int, list[Period]]:
    """Return periods of one length, which start at round times on the local clock."""
    least_s = (last_s - first_s) / (_MAX_PERIODS - 1)
    period_s = next((s for s in _PERIODS_S if s >= least_s), int(least_s // _DAY_S + 1) * _DAY_S)
    start_s = int(first_s) - (int(first_s) + time.localtime(first_s).tm_gmtoff) % period_s
    return period_s, [Period(s) for s in range(start_s, int(last_s) + 1, period_s)]


def _tally(
    connection: sqlite3.Connection,
    selection: Selection,
    start_s: float,
    period_s: int,
    regrader: Regrader | None,
) -> dict[_Kind, Tally]:
    # This is quicker than GROUP BY, which would sort every row in a temporary file.
    where, values = selection.where()
    measured = f", {ledger.MEASUREMENT_COLUMNS}" if regrader else ""
    rows = connection.execute(
        f"SELECT {_KIND}, mass_g, weighed{measured} FROM decisions WHERE {where}",
        (start_s, period_s, *values),
    )
    kinds: defaultdict[tuple[Any, ...], Tally] = defaultdict(Tally)
    for row in rows:
        kind, mass_g = row[:_MASS], row[_MASS]
        if regrader and row[_GRADE] is not None:
            measurements = ledger.row_to_measurements(row[_MASS + 2 :])
            if new := regrader.regrade(row[_MODEL], row[_DEFAULT_LANE], measurements):
                kind += ((new.grade, new.lane, new.reason, new.size),)
        tally = kinds[kind]
        tally.count += 1
        if mass_g is not None:
            tally.measured += 1
            tally.weighed += row[_MASS + 1]
            tally.mass_g += mass_g
    return {_Kind(*kind): tally for kind, tally in kinds.items()}


def _note_rules(
    connection: sqlite3.Connection, packout: Packout, kinds: list[_Kind], regrader: Regrader | None
) -> None:
    """Note what judged the fruit, and make a place for every grade, size and lane."""
    rules = dict.fromkeys((kind.model_hash, kind.recipe_hash, kind.default_lane) for kind in kinds)
    packout.models = list(dict.fromkeys(model for model, _, _ in rules if model))
    packout.recipes = list(dict.fromkeys(recipe for _, recipe, _ in rules if recipe))
    packout.names = {
        its_hash: name
        for its_hash, name in ledger.stored_names(connection).items()
        if its_hash in packout.models or its_hash in packout.recipes
    }
    what_if = packout.what_if
    for model, recipe_hash, default_lane in rules:
        if text := ledger.stored_recipe_text(connection, recipe_hash):
            taught = ledger.stored_taught(connection, model)
            recipe = parse_recipe(text, f"recipe {recipe_hash}", taught, default_lane)
            if Fitted(recipe, taught) not in packout.fitted:
                packout.fitted.append(Fitted(recipe, taught))
            if recipe.name:
                packout.names.setdefault(recipe.hash, recipe.name)
            if what_if:
                _make_places(what_if.before, (grade.name for grade in recipe.grades))
        if regrader and what_if and regrader.fit(model, default_lane) not in what_if.fitted:
            what_if.fitted.append(regrader.fit(model, default_lane))
    for recipe, _ in (what_if or packout).fitted:
        _make_places_for(packout, recipe)


def _make_places_for(packout: Packout, recipe: Recipe) -> None:
    _make_places(packout.grades, (grade.name for grade in recipe.grades))
    _make_places(packout.sizes, recipe.sizes)
    _make_places(packout.lanes, range(1, recipe.default_lane + 1))


def _make_places[K](tallies: dict[K, Tally], keys: Iterable[K]) -> None:
    for key in keys:
        tallies.setdefault(key, Tally())


def _count(
    packout: Packout, kind: _Kind, tally: Tally, regrader: Regrader | None, recirculates: bool
) -> None:
    period, part = packout.trend[kind.period], packout.lots[kind.lot]
    period.count += tally.count
    packout.total.add(tally)
    part.total.add(tally)
    if kind.valve not in _JET_DID_ITS_PART:
        packout.jet_not_confirmed[kind.valve].add(tally)
    if kind.grade is not None and not kind.complete:
        packout.stopped_early.add(tally)
    grade, lane, reason, size = kind.grade, kind.lane, kind.reason, kind.size
    default_lane = kind.default_lane
    if regrader and (what_if := packout.what_if):
        recipe = regrader.fit(kind.model_hash, default_lane).recipe
        lane = default_lane = recipe.default_lane
        if kind.grade is not None:
            what_if.before[kind.grade].add(tally)
            if kind.regraded is None:
                what_if.unknown.add(tally)
                return
            grade, lane, reason, size = kind.regraded
        # A grade that the other recipe lacks may only have been renamed, so its lane must tell.
        is_regraded = grade != kind.grade and kind.grade in [each.name for each in recipe.grades]
        if is_regraded or lane != kind.lane:
            what_if.moves[Move(Place(kind.grade, kind.lane), Place(grade, lane))].add(tally)
    # In a what-if, a jet that failed for this fruit is taken to fail for its new lane too.
    needs_jet = lane != default_lane or lane == kind.lane
    reached = lane_reached(lane, ValveOutcome(kind.valve), default_lane) if needs_jet else lane
    packout.lanes[reached].add(tally)
    if reached == default_lane != lane:
        packout.missed_lane.add(tally)
        if recirculates:
            packout.went_round[kind.valve].add(tally)
            return
    if grade is None:
        packout.not_inspected[reason].add(tally)
        part.not_inspected.add(tally)
        period.not_inspected += tally.count
        return
    packout.grades[grade].add(tally)
    part.grades[grade].add(tally)
    period.grades[grade] += tally.count
    packout.grade_sizes[grade][size].add(tally)
    packout.grade_diameters[grade][kind.band_mm].add(tally)
    if size is not None:
        packout.sizes[size].add(tally)
    if reason != Reason.SOUND:
        packout.downgraded[str(reason)].add(tally)
        packout.grade_reasons[grade][str(reason)].add(tally)


def _commonest_first[K](tallies: dict[K, Tally]) -> None:
    for key in sorted(tallies, key=lambda key: -tallies[key].count):
        tallies[key] = tallies.pop(key)
