import time

import pytest

from gradingd.fruit import NS_PER_S
from gradingd.protocol.events import Alarm, LineStatus, StageStatus, Status, Totals
from gradingd.web.live import Live
from gradingd.web.metrics import as_metrics


def status_of(age_s, *alarms):
    line = LineStatus(1, True, "a", "model", "recipe", 10.0, 5, 400.0, 410.0, 4.0)
    at_ns = time.monotonic_ns() - age_s * NS_PER_S
    return Status(at_ns, 9.0, (StageStatus("dsp", 7, True, 2),), (line,), Totals(), alarms, ())


def shown(status):
    live = Live(rings=None, default_lane=3)
    live.status = status
    return live.draw("live.html").body.decode(), as_metrics(live.status, live.stale).decode()


def test_alarm_is_on_the_page_as_text_and_in_the_metrics():
    page, metrics = shown(status_of(-600, Alarm("valve", 1, "<i>stuck</i>", 0)))
    assert "Needs attention" in page and "&lt;i&gt;stuck" in page
    assert "gradingd_healthy 0.0" in metrics
    assert 'gradingd_alarm{line="1",name="valve"} 1.0' in metrics
    assert 'gradingd_line_least_slack_seconds{line="1"} 0.4' in metrics


@pytest.mark.parametrize(("age_s", "words"), [(None, "Starting"), (5, "No word")])
def test_silent_supervisor_does_not_pass_for_a_healthy_one(age_s, words):
    page, metrics = shown(age_s and status_of(age_s))
    assert words in page and "Healthy" not in page
    assert "gradingd_healthy 0.0" in metrics and "fruit_per_second" not in metrics
