"""The templates of the HTML report and the live page. Every value is escaped as it goes in."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("gradingd.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


_TEMPLATES.filters["number"] = _number

# From best to worst. They also differ in lightness, for those who cannot tell red from green.
_SCALE = ("#1f7a4d", "#86b049", "#f0b429", "#e2762b", "#b3372f")
NO_GRADE_COLOUR = "#8a9099"


def rank_colour(rank: int, count: int) -> str:
    """Return the colour of the grade or lane at this place among so many, counted from 0."""
    return _SCALE[round(rank * (len(_SCALE) - 1) / max(count - 1, 1))]


def render(template: str, **values: Any) -> str:
    """Fill in a template."""
    return _TEMPLATES.get_template(template).render(values)
