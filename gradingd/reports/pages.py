"""What the HTML report and the served pages share. Every value is escaped as it goes in."""

from datetime import datetime

from jinja2 import BaseLoader, Environment, StrictUndefined

from gradingd.reports import words

# From best to worst. They also differ in lightness, for those who cannot tell red from green.
_SCALE = ("#1f7a4d", "#86b049", "#f0b429", "#e2762b", "#b3372f")
NO_GRADE_COLOUR = "#8a9099"


def environment(loader: BaseLoader) -> Environment:
    """Return these templates, with our filters and the `words` module at hand."""
    templates = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(number=_number, clock=_clock, when=_when, bound=words.bound)
    templates.globals["words"] = words
    return templates


def rank_colour(rank: int, count: int) -> str:
    """Return the colour of the grade at this place among so many, counted from 0."""
    return _SCALE[round(rank * (len(_SCALE) - 1) / max(count - 1, 1))]


def _clock(time_s: float, form: str) -> str:
    return datetime.fromtimestamp(time_s).strftime(form)


def _when(time_s: float) -> str:
    is_today = datetime.fromtimestamp(time_s).date() == datetime.now().date()
    return _clock(time_s, "%T" if is_today else "%F %H:%M")


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"
