"""A pack-out as one HTML page that needs no other file, and no script."""

from typing import NamedTuple

from jinja2 import PackageLoader

from gradingd.reports import sections
from gradingd.reports.packout import Packout
from gradingd.reports.pages import NO_GRADE_COLOUR, environment, rank_colour

_LABELS = 8  # along the foot of a chart
_MAX_DIAMETER_COLUMNS = 60


class Part(NamedTuple):
    """One colour of a column."""

    name: str
    colour: str
    fruit: int


class Column(NamedTuple):
    """One column of a chart, with its parts from the foot upwards."""

    label: str
    labelled: bool
    fruit: int
    parts: list[Part]


def as_html(packout: Packout) -> str:
    """Return the page."""
    colours = {
        grade: rank_colour(rank, len(packout.grades)) for rank, grade in enumerate(packout.grades)
    }
    colours[sections.NOT_INSPECTED] = NO_GRADE_COLOUR
    return (
        environment(PackageLoader("gradingd.reports"))
        .get_template("report.html")
        .render(
            packout=packout,
            span=sections.time_span(packout.first_s, packout.last_s),
            remarks=sections.remarks(packout),
            gaps=[sections.describe_gap(gap) for gap in packout.gaps],
            sections=sections.sections(packout),
            not_inspected=sections.total_of(packout.not_inspected.values()),
            jet_not_confirmed=sections.total_of(packout.jet_not_confirmed.values()),
            colours=colours,
            trend=_trend(packout, colours),
            diameters=_diameters(packout),
        )
    )


def _trend(packout: Packout, colours: dict[str, str]) -> list[Column]:
    columns = []
    every = len(packout.trend) // _LABELS + 1
    for number, period in enumerate(packout.trend):
        counts = {**period.grades, sections.NOT_INSPECTED: period.not_inspected}
        parts = [Part(name, colour, counts.get(name, 0)) for name, colour in colours.items()]
        label = sections.period_label(packout, period.start_s)
        columns.append(Column(label, number % every == 0, period.count, parts))
    return columns


def _diameters(packout: Packout) -> list[Column]:
    if not packout.diameters_mm:
        return []
    low, high = min(packout.diameters_mm), max(packout.diameters_mm)
    step_mm = (high - low) // _MAX_DIAMETER_COLUMNS + 1
    starts = range(low // step_mm * step_mm, high + 1, step_mm)
    counts = dict.fromkeys(starts, 0)
    for diameter_mm, count in packout.diameters_mm.items():
        counts[diameter_mm // step_mm * step_mm] += count
    every_mm = step_mm * (5 if len(starts) > _LABELS else 1)
    return [
        Column(str(mm), mm % every_mm == 0, count, [Part("fruit", "var(--accent)", count)])
        for mm, count in counts.items()
    ]
