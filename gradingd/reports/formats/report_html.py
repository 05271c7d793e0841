"""A pack-out as one HTML page that needs no other file and no script, and prints well."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jinja2 import PackageLoader

from gradingd.capture.views import Views
from gradingd.errors import InputError
from gradingd.fruit import Decision
from gradingd.records.kept import kept_fruit, read_views
from gradingd.reports.formats import remarks, sections
from gradingd.reports.packout import Packout
from gradingd.reports.pages import NO_GRADE_COLOUR, environment, rank_colour
from gradingd.reports.pictures.sheet import Sheet, draw_worst_view

_LABELS = 6  # along the foot of the chart
_EXAMPLES = 4  # of each reason


class Example(NamedTuple):
    """One downgraded fruit, with its picture."""

    decision: Decision
    sheet: Sheet


class Column(NamedTuple):
    """One period of the trend. Its parts are a name, a colour and a count, from the foot up."""

    label: str
    labelled: bool
    fruit: int
    parts: list[tuple[str, str, int]]


def as_html(packout: Packout, examples: dict[str, list[Example]]) -> str:
    """Return the page."""
    colours: dict[str, str] = {}
    for grades in (packout.what_if.before if packout.what_if else {}, packout.grades):
        colours |= {grade: rank_colour(rank, len(grades)) for rank, grade in enumerate(grades)}
    colours[sections.NOT_INSPECTED] = colours[sections.WENT_ROUND] = NO_GRADE_COLOUR
    template = environment(PackageLoader("gradingd.reports")).get_template("report.html")
    return template.render(
        packout=packout,
        remarks=remarks,
        sections={section.key: section for section in sections.sections(packout)},
        not_inspected=sections.total_of(packout.not_inspected.values()),
        colours=colours,
        trend=_trend(packout, colours),
        examples=examples,
    )


def find_examples(
    state_dir: Path, ledger: sqlite3.Connection, packout: Packout
) -> dict[str, list[Example]]:
    """Return a few fruit for each reason of downgrading, spread over those that have views."""
    if packout.what_if or not packout.downgraded:
        return {}
    lots, line, span = packout.selection
    candidates = defaultdict(list)
    for kept in kept_fruit(state_dir, ledger, lots or None, *span):
        decision = kept.entry.decision
        if decision.verdict.grade is not None and line in (None, decision.fruit.line):
            candidates[decision.verdict.reason.value].append(kept)
    examples = defaultdict(list)
    for reason in packout.downgraded:
        found = candidates[reason]
        for kept in found[:: max(len(found) // _EXAMPLES, 1)][:_EXAMPLES]:
            with suppress(InputError, OSError):  # the disk budget may have taken it since
                decision, views = kept.entry.decision, Views(read_views(kept.path))
                sheet = draw_worst_view(views, decision.measurements.marks)
                examples[reason].append(Example(decision, sheet))
    return examples


def _trend(packout: Packout, colours: dict[str, str]) -> list[Column]:
    columns = []
    every = (len(packout.trend) - 1) // _LABELS + 1
    for number, label in enumerate(remarks.period_labels(packout)):
        period = packout.trend[number]
        counts = {grade: period.grades.get(grade, 0) for grade in packout.grades}
        counts[sections.NOT_INSPECTED] = period.not_inspected
        parts = [(name, colours[name], count) for name, count in counts.items()]
        # A label runs on under the next columns, so the last of them have none.
        labelled = number % every == 0 and number + every <= len(packout.trend)
        columns.append(Column(label, labelled, period.count, parts))
    return columns
