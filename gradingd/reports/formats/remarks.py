"""What a report says beside its tables: its title, its times, and what a reader must know."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from gradingd.records.ledger import Missing
from gradingd.reports import words
from gradingd.reports.history import Incident
from gradingd.reports.packout import Packout

_NAMED_LOTS = 4  # in a title


class Repeats(NamedTuple):
    """All the alarms or stoppages of one name on one line."""

    latest: Incident
    first_s: float
    times: int
    seconds: float


def title(packout: Packout) -> str:
    """Return what the report is of."""
    lots = ["(none)" if lot is None else lot for lot in packout.selection.lots]
    if not lots:
        return "All lots"
    more = f" and {len(lots) - _NAMED_LOTS} more" if len(lots) > _NAMED_LOTS else ""
    return f"Lot{'s' * (len(lots) > 1)} {', '.join(lots[:_NAMED_LOTS])}{more}"


def when_and_where(packout: Packout) -> str:
    """Return the span that was asked for, or else that of the fruit, and the lines."""
    since_s, until_s = packout.selection.span
    first_s, last_s = packout.fruit_s or (None, None)
    first_s, last_s = since_s or first_s, until_s or last_s
    if first_s and last_s:
        when = time_span(first_s, last_s)
    else:
        ends = (("since", first_s), ("until", last_s))
        when = "".join(f"{end} {datetime.fromtimestamp(s):%F %T}" for end, s in ends if s)
    lines = packout.lines
    if len(lines) > 2 and lines[-1] - lines[0] == len(lines) - 1:
        where = f"lines {lines[0]} to {lines[-1]}"
    else:
        where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""
    return ", ".join(filter(None, (when, where)))


def no_fruit(packout: Packout) -> str:
    """Return what to say of a report that is empty."""
    return "No fruit in this time" if any(packout.selection.span) else "No fruit yet"


def graded_with(packout: Packout) -> str:
    """Return the models and the recipes, by name where they have one."""
    models, recipes = (
        ", ".join(words.named(packout.names.get(each), each) for each in hashes)
        for hashes in (packout.models, packout.recipes)
    )
    return f"Graded with model {models} and recipe {recipes}."


def masses(packout: Packout) -> str:
    """Return where the masses come from."""
    weighed, estimated = packout.total.weighed, packout.total.measured - packout.total.weighed
    if not weighed:
        return "Masses are estimated from each fruit's size in the pictures. Nothing was weighed."
    if not estimated:
        return "Masses are weighed."
    return f"Masses are weighed for {weighed:,} fruit, and estimated from size for {estimated:,}."


def cautions(packout: Packout) -> list[str]:
    """Return what a reader must know to trust the tables."""
    found = []
    if what_if := packout.what_if:
        moved = f"{what_if.moved:,} fruit" if what_if.moved else "nothing"
        found.append(f"What if: with {what_if.recipe}, {moved} would move.")
        if stay := what_if.moved - what_if.changed_lane:
            found.append(f"Of those, {stay:,} would change grade but stay in the same lane.")
        if what_if.unknown.count:
            found.append(f"For {what_if.unknown.count:,} fruit too little was measured to tell.")
    elif packout.stopped_early.count:
        found.append(
            f"Inspection stopped early for {packout.stopped_early.count:,} fruit that was "
            "already bound for the worst grade."
        )
    if again := sum(tally.count for tally in packout.went_round.values()):
        found.append(f"{again:,} graded fruit went round, and is left out of the grades and sizes.")
    if missed := packout.missed_lane.count - again:
        found.append(
            f"{missed:,} fruit had a grade but got no jet, and went to the "
            "default lane. Any of it that was run again has its grade counted twice."
        )
    if len(packout.recipes) > 1 or len(packout.models) > 1:
        found.append("More than one recipe or model graded this fruit.")
    if 0 < packout.total.measured < packout.total.count:
        found.append(
            f"Masses leave out {packout.total.count - packout.total.measured:,} fruit "
            "that could not be measured."
        )
    return found


def repeats(incidents: Iterable[Incident]) -> list[Repeats]:
    """Gather those that came again, so that a flickering alarm takes one row."""
    gathered = defaultdict(list)
    for incident in incidents:
        gathered[incident.name, incident.line].append(incident)
    return [
        Repeats(same[-1], same[0].first_s, len(same), sum(incident.seconds for incident in same))
        for same in gathered.values()
    ]


def describe_gaps(gaps: Iterable[Missing]) -> list[str]:
    """Return one sentence for each record and cause."""
    gathered = defaultdict(list)
    for gap in gaps:
        gathered[gap.record, gap.cause].append(gap)
    found = []
    for (record, cause), same in gathered.items():
        lines = {gap.line for gap in same}
        whose = "the service" if None in lines or len(lines) > 1 else f"line {same[0].line}"
        name = {"views": "kept pictures", "stream": "recording"}.get(record, record)
        found.append(
            f"Gap: {sum(gap.fruit for gap in same):,} fruit of {whose} missing from the {name}, "
            f"{time_span(same[0].first_s, max(gap.last_s for gap in same))} ({cause})."
        )
    return found


def time_span(first_s: float, last_s: float) -> str:
    """Return two local times, with the date said once, and the zones if the clocks changed."""
    first, last = (datetime.fromtimestamp(time_s).astimezone() for time_s in (first_s, last_s))
    clock = "%T" if first.utcoffset() == last.utcoffset() else "%T %Z"
    day = "" if first.date() == last.date() else "%F "
    return f"{first:%F {clock}} to {last:{day}{clock}}"


def period_labels(packout: Packout) -> list[str]:
    """Return each period's start, as briefly as the report's length allows."""
    starts = [datetime.fromtimestamp(period.start_s).astimezone() for period in packout.trend]
    form = "%T" if packout.period_s < 60 else "%H:%M"
    if len(starts) * packout.period_s > 24 * 3600:
        form = "%m-%d %H:%M"
    elif len({start.utcoffset() for start in starts}) > 1:
        form += " %Z"
    return [start.strftime(form) for start in starts]
