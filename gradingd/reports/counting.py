"""Counts the ledger's lots, and one lot's pack-out in a single pass."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple, TypeVar

from gradingd.control.recipe import Recipe, parse_recipe
from gradingd.errors import InputError
from gradingd.fruit import Measurements, Reason, ValveOutcome
from gradingd.records import ledger
from gradingd.records.ledger import Missing
from gradingd.reports.packout import LotSummary, Move, Packout, Period, Place, Tally, WhatIf
from gradingd.reports.regrade import Regrader

K = TypeVar("K")

_MAX_PERIODS = 24
_PERIODS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
_DAY_S = 86400
_JET_DID_ITS_PART = (ValveOutcome.NONE, ValveOutcome.CONFIRMED)
_LOT = "lot IS :lot AND line = ifnull(:line, line)"


class _Kind(NamedTuple):
    """All that the report tells apart about a fruit, but for its diameter."""

    period: int
    grade: str | None
    lane: int
    reason: str
    size: str | None
    valve: str
    complete: bool
    regraded: tuple[str | None, int, str, str | None] | None  # the same four, if they are known


def list_lots(connection: sqlite3.Connection) -> list[LotSummary]:
    """Return every lot, oldest first. It reads the index and two rows a lot."""
    rows = connection.execute(
        "SELECT lots.lot, first.time_s, last.time_s, lots.fruit FROM (SELECT lot, min(id) AS low, "
        "max(id) AS high, count(*) AS fruit FROM decisions GROUP BY lot) AS lots "
        "JOIN decisions AS first ON first.id = low JOIN decisions AS last ON last.id = high "
        "ORDER BY low"
    )
    return [LotSummary(*row) for row in rows]


def pack_out(
    connection: sqlite3.Connection,
    lot: str | None,
    line: int | None = None,
    regrader: Regrader | None = None,
) -> Packout:
    """Count a lot, or the latest one. Memory does not grow with its size."""
    chosen = {"lot": ledger.choose_lot(connection, lot), "line": line}
    packout = _outline(connection, chosen, regrader)
    kinds: defaultdict[tuple[object, ...], Tally] = defaultdict(Tally)
    rows = connection.execute(
        "SELECT CAST(time_s / :period_s AS INTEGER), grade, lane, reason, size, valve, "
        f"model_hash, default_lane, {ledger.MEASUREMENT_COLUMNS} FROM decisions WHERE {_LOT}",
        {**chosen, "period_s": packout.period_s},
    )
    for row in rows:
        grade, complete, diameter_mm, mass_g = row[1], row[8], row[9], row[10]
        regraded = row[1:5]
        if regrader and grade is not None:
            verdict = regrader.regrade(row[6], row[7], Measurements(*row[8:]))
            regraded = verdict and (verdict.grade, verdict.lane, verdict.reason, verdict.size)
        elif regrader:
            regraded = (None, regrader.fit(row[6], row[7])[0].default_lane, *row[3:5])
        tally = kinds[*row[:6], complete, regraded]
        tally.count += 1
        if mass_g is not None:
            tally.weighed += 1
            tally.mass_g += mass_g
        if diameter_mm is not None and grade is not None:
            packout.diameters_mm[int(diameter_mm)] += 1
    for kind, tally in kinds.items():
        _count(packout, _Kind._make(kind), tally)
    _sort(packout)
    return packout


def _outline(
    connection: sqlite3.Connection, chosen: dict[str, str | int | None], regrader: Regrader | None
) -> Packout:
    """Return a pack-out with no fruit yet, and with a place for every grade, size and lane."""
    runs = connection.execute(
        "SELECT line, model_hash, recipe_hash, default_lane, min(time_s), max(time_s) "
        f"FROM decisions WHERE {_LOT} GROUP BY 1, 2, 3, 4 ORDER BY 5",
        chosen,
    ).fetchall()
    if not runs:
        raise InputError(f"This lot has no fruit on line {chosen['line']}. Leave out --line.")
    lines, models, hashes, _, firsts_s, lasts_s = zip(*runs, strict=True)
    first_s, last_s = min(firsts_s), max(lasts_s)
    span_s = (last_s - first_s) / (_MAX_PERIODS - 1)
    period_s = next((s for s in _PERIODS_S if s >= span_s), int(span_s // _DAY_S + 1) * _DAY_S)
    lot = chosen["lot"]
    packout = Packout(
        lot=None if lot is None else str(lot),
        first_s=first_s,
        last_s=last_s,
        period_s=period_s,
        lines=sorted(set(lines)),
        models=list(dict.fromkeys(models)),
        recipes={name: ledger.stored_recipe_text(connection, name) for name in hashes},
        gaps=_gaps(connection, {**chosen, "first_s": first_s, "last_s": last_s}),
        what_if=WhatIf(regrader.name) if regrader else None,
    )
    periods = range(int(first_s / period_s), int(last_s / period_s) + 1)
    packout.trend = [Period(number * period_s) for number in periods]
    for _, model, name, default_lane, _, _ in runs:
        if text := packout.recipes[name]:
            taught = ledger.stored_taught(connection, model)
            recipe = parse_recipe(text, f"recipe {name}", taught, default_lane)
            if packout.what_if:
                _make_places(packout.what_if.before, (grade.name for grade in recipe.grades))
            else:
                _make_places_for(packout, recipe)
        if regrader:
            _make_places_for(packout, regrader.fit(model, default_lane)[0])
    return packout


def _make_places_for(packout: Packout, recipe: Recipe) -> None:
    _make_places(packout.grades, (grade.name for grade in recipe.grades))
    _make_places(packout.sizes, recipe.sizes)
    _make_places(packout.lanes, range(1, recipe.default_lane + 1))


def _make_places(tallies: dict[K, Tally], keys: Iterable[K]) -> None:
    for key in keys:
        tallies.setdefault(key, Tally())


def _gaps(connection: sqlite3.Connection, chosen: dict[str, object]) -> list[Missing]:
    # A gap with no line is of the whole service, and belongs to any lot that ran at the time.
    rows = connection.execute(
        "SELECT record, cause, lot, line, first_s, last_s, count FROM gaps "
        f"WHERE line NOTNULL AND {_LOT} "
        "OR line IS NULL AND last_s >= :first_s - 1 AND first_s <= :last_s + 1 ORDER BY first_s",
        chosen,
    )
    return [Missing(*row) for row in rows]


def _count(packout: Packout, kind: _Kind, tally: Tally) -> None:
    period = packout.trend[kind.period - int(packout.first_s / packout.period_s)]
    period.count += tally.count
    packout.total.add(tally)
    if kind.valve not in _JET_DID_ITS_PART:
        packout.jet_not_confirmed[kind.valve].add(tally)
    if kind.grade is not None and not kind.complete:
        packout.stopped_early.add(tally)
    if what_if := packout.what_if:
        if kind.grade is not None:
            what_if.before[kind.grade].add(tally)
        if kind.regraded is None:
            what_if.unknown.add(tally)
        elif (after := Place(*kind.regraded[:2])) != (kind.grade, kind.lane):
            what_if.moves[Move(Place(kind.grade, kind.lane), after)].add(tally)
    if kind.regraded is None:
        return
    grade, lane, reason, size = kind.regraded
    packout.lanes[lane].add(tally)
    if grade is None:
        packout.not_inspected[reason].add(tally)
        period.not_inspected += tally.count
        return
    packout.grades[grade].add(tally)
    period.grades[grade] += tally.count
    if reason != Reason.SOUND:
        packout.downgraded[str(reason)].add(tally)
    if size is not None:
        packout.sizes[size].add(tally)
        packout.grade_sizes[grade, size].add(tally)


def _sort(packout: Packout) -> None:
    for pair in product(packout.grades, packout.sizes):
        packout.grade_sizes[pair] = packout.grade_sizes.pop(pair, Tally())
    for tallies in (packout.downgraded, packout.not_inspected, packout.jet_not_confirmed):
        _commonest_first(tallies)
    if packout.what_if:
        _commonest_first(packout.what_if.moves)


def _commonest_first(tallies: dict[K, Tally]) -> None:
    for key in sorted(tallies, key=lambda key: -tallies[key].count):
        tallies[key] = tallies.pop(key)
