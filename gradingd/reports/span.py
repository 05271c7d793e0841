"""A span of time as people give it on a command line: a shift, a day, or two exact moments."""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from gradingd.errors import InputError

_FORM = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|today|yesterday)?[ t]?(?:(?P<hour>\d\d?)(?P<rest>:.+))?"
)
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DAY = timedelta(days=1)


class Span(NamedTuple):
    """Unix seconds, or None for an open end. It holds `since_s`, but not `until_s`."""

    since_s: float | None = None
    until_s: float | None = None


class _Given(NamedTuple):
    day: date | None
    clock: time

    def on(self, day: date) -> datetime:
        return datetime.combine(self.day or day, self.clock)

    def last_before(self, moment: datetime) -> datetime:
        same_day = self.on(moment.date())
        is_before = same_day.timestamp() < moment.timestamp()
        return same_day if is_before else self.on(moment.date() - _DAY)

    def first_after(self, moment: datetime) -> datetime:
        same_day = self.on(moment.date())
        is_after = same_day.timestamp() > moment.timestamp()
        return same_day if is_after else self.on(moment.date() + _DAY)


def parse_span(since: str | None, until: str | None, now: datetime | None = None) -> Span:
    """Read --since and --until, which are local times unless they have an offset.

    A time with no date is the nearest that fits: 22:00 to 06:00 is the latest night to have begun.
    """
    now = now or datetime.now()
    first = None if since is None else _read("--since", since, now)
    last = None if until is None else _read("--until", until, now)
    start = first.last_before(last.on(now) if last and last.day else now) if first else None
    end = (last.first_after(start) if start else last.last_before(now)) if last else None
    span = Span(_seconds("--since", start), _seconds("--until", end))
    if span.since_s is not None and span.until_s is not None and span.until_s <= span.since_s:
        raise InputError(
            f"--until is {end}, which is not after --since, {start}. Swap them or, for one whole "
            "day, give the next day to --until."
        )
    return span


def _read(option: str, text: str, now: datetime) -> _Given:
    parts = _FORM.fullmatch(text.strip().lower())
    try:
        if not (parts and (parts["day"] or parts["hour"])):
            raise ValueError(text)
        day, hour, rest = parts.groups()
        clock = time.fromisoformat(f"{hour:0>2}{rest.upper()}") if rest else time()
        if day in _DAYS_AGO:
            return _Given(now.date() - _DAYS_AGO[day] * _DAY, clock)
        if day and not "1971" <= day < "9999":
            raise ValueError(day)
        return _Given(date.fromisoformat(day) if day else None, clock)
    except ValueError as error:
        raise InputError(
            f"{option}: {text!r} is not a time. Write it as 22:00, 2027-01-04, "
            "'2027-01-04 22:00' or 'yesterday 22:00'."
        ) from error


def _seconds(option: str, moment: datetime | None) -> float | None:
    if moment is None:
        return None
    early, late = moment.timestamp(), moment.replace(fold=1).timestamp()
    if early < late:
        choices = (datetime.fromtimestamp(s).astimezone().isoformat() for s in (early, late))
        raise InputError(
            f"{option}: {moment} comes twice, as the clocks go back. Write {' or '.join(choices)}."
        )
    if early > late:
        raise InputError(
            f"{option}: {moment} never comes, as the clocks go forward. Give a time on either "
            "side of the change."
        )
    return early
