from datetime import datetime

import pytest

from gradingd.errors import InputError
from gradingd.reports.span import parse_span

pytestmark = pytest.mark.usefixtures("in_madrid")


def local(time_s):
    return time_s and f"{datetime.fromtimestamp(time_s):%d %H:%M}"


@pytest.mark.parametrize(
    ("since", "until", "now", "meant"),
    [
        ("22:00", "06:00", "07:00", ("04 22:00", "05 06:00")),
        ("22:00", "6:00", "23:00", ("05 22:00", "06 06:00")),
        ("06:00", "06:00", "07:00", ("05 06:00", "06 06:00")),
        ("2027-01-02 22:00", "06:00", "07:00", ("02 22:00", "03 06:00")),
        ("22:00", "2027-01-03T06:00", "07:00", ("02 22:00", "03 06:00")),
        ("yesterday", "today", "07:00", ("04 00:00", "05 00:00")),
        ("Yesterday 14:00", None, "07:00", ("04 14:00", None)),
        (None, "08:00", "07:00", (None, "04 08:00")),
        ("2027-01-04T21:00:00Z", None, "07:00", ("04 22:00", None)),
    ],
)
def test_times_mean_what_a_shift_leader_would(since, until, now, meant):
    span = parse_span(since, until, datetime.fromisoformat(f"2027-01-05 {now}"))
    assert tuple(map(local, span)) == meant


@pytest.mark.parametrize(("morning", "hours"), [("2027-03-28", 7), ("2027-10-31", 9)])
def test_night_in_which_the_clocks_change_has_its_true_length(morning, hours):
    since_s, until_s = parse_span("22:00", "06:00", datetime.fromisoformat(f"{morning} 07:00"))
    assert until_s - since_s == hours * 3600


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [
        ("2027-10-31 02:30", None, r"comes twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        (None, "2027-03-28 02:30", "--until: .* never comes"),
        ("2027-01-04", "2027-01-04", "not after --since"),
        *((text, None, "is not a time") for text in ("", "t", "2200", "25:00", ":30", "4/1/27")),
        *((text, None, "is not a time") for text in ("2027-02-30", "0001-01-01", "9999-12-31")),
    ],
)
def test_doubtful_time_is_refused(since, until, words):
    with pytest.raises(InputError, match=words):
        parse_span(since, until)
