"""What the live page and /metrics make of a given status and ledger."""

import asyncio
import re
import socket
import threading
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import httpx2
import pytest

from gradingd.control.recipe import load_recipe
from gradingd.fruit import NS_PER_S, Reason, ValveOutcome
from gradingd.protocol.events import Alarm, LineStatus, StageStatus, Status, Totals
from gradingd.records.ledger import read_ledger
from gradingd.web import serving, shares
from gradingd.web.board import Board, what_lanes_take
from gradingd.web.live import Live
from gradingd.web.shares import WENT_ROUND, LineLot, PresentLots
from tests.records.made import RECIPE, decision, store

STAGE = StageStatus("dsp", 7, True, 2)
LINE = LineStatus(
    1, True, "a", "model", RECIPE.hash, 10.0, 5, 400.0, 410.0, 4.0, ("I", "II", "III")
)


def status_of(*alarms, age_s=-600, lines=(LINE,), stage=STAGE):
    at_ns = time.monotonic_ns() - age_s * NS_PER_S
    return Status(at_ns, 9.0, (stage,), lines, Totals(), alarms, (), ("Export", "", ""))


def getter(state, status):
    live = Live(state, rings=None)
    if status:
        live.take(status)
    transport = httpx2.ASGITransport(serving.make_app(live.routes))
    client = httpx2.AsyncClient(transport=transport, base_url="http://localhost")
    return lambda path: asyncio.run(client.get(path))


def words_of(response):
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())


def test_alarm_is_on_the_page_as_text_and_in_the_metrics(tmp_path):
    alarm = Alarm("valve", 1, "<i>It is stuck. Free it.", 0)
    get = getter(tmp_path, status_of(alarm, lines=(LINE, replace(LINE, line=2))))
    page, metrics = words_of(get("/board")), get("/metrics").text
    assert "Line 1 ✕ Needs attention" in page and "Line 2 ✓ Healthy" in page
    assert "&lt;i&gt;It is stuck. Free it." in page
    assert "gradingd_healthy 0.0" in metrics
    assert 'gradingd_alarm{line="1",name="valve"} 1.0' in metrics
    assert 'gradingd_line_health{line="2",state="healthy"} 1.0' in metrics
    assert 'gradingd_line_least_slack_seconds{line="1"} 0.4' in metrics


@pytest.mark.parametrize("status", [None, status_of(stage=StageStatus("dsp", 7, False, 0))])
def test_normal_start_is_no_fault(tmp_path, status):
    page = words_of(getter(tmp_path, status)("/"))
    assert "Starting" in page and "Healthy" not in page and "Needs attention" not in page


def test_on_rollers_graded_fruit_that_goes_round_is_counted_apart(tmp_path):
    valves = [ValveOutcome.CONFIRMED] * 3 + [ValveOutcome.NO_OUTLET]
    store(tmp_path, [decision(number, valve=valve) for number, valve in enumerate(valves)])
    status = replace(status_of(), recirculates=True)
    (board := Board(tmp_path)).catch_up(status)

    [card] = board.values(status)["cards"]
    shares = {row.name: row.share.lot_pct for row in card.grades}
    assert shares == {"I": 75, "II": 0, "III": 0, WENT_ROUND: 25, None: 0}


def test_silent_supervisor_does_not_pass_for_a_healthy_one(tmp_path):
    get = getter(tmp_path, status_of(age_s=5))
    assert "data-stale" in get("/board").text
    metrics = get("/metrics").text
    assert "gradingd_healthy 0.0" in metrics and "fruit_per_second" not in metrics


def test_labelled_counters_start_at_zero(tmp_path):
    metrics = getter(tmp_path, status_of())("/metrics").text
    for sample in (
        'grade_fruit_total{grade="III"}',
        'lane_fruit_total{lane="3"}',
        'lane_fruit_total{lane="unknown"}',
        'reason_fruit_total{reason="decay"}',
        'valve_fruit_total{outcome="late"}',
        'shed_messages_total{cause="malformed"}',
    ):
        assert f"\ngradingd_{sample} 0.0\n" in metrics


def test_each_line_shows_its_own_present_lot_and_where_it_went(tmp_path):
    decisions = [
        *(decision(number, "good") for number in range(20)),
        *(decision(number, "a", line=2) for number in range(20, 30)),
        decision(30, valve=ValveOutcome.CROWDED),
        decision(31, light_mm2=200, diameter_mm=85),
        decision(32, light_mm2=200),
        decision(33, unfit=Reason.DARK),
    ]
    store(tmp_path, decisions)
    page = words_of(getter(tmp_path, status_of())("/board"))
    assert "a 4 fruit" in page and f"Recipe reference ({RECIPE.hash})" in page
    assert "I 25.0% 25% II 50.0% 50% III 0.0% 0% Not inspected 25.0% 25%" in page
    assert "70–80 mm 50 80–90 mm 25" in page
    assert "1 Export Grade I 0% 2 Grade II 50% 3 Grade III, and not inspected 50%" in page


def test_outlets_are_named_by_the_grades_and_sizes_that_they_take():
    recipe = load_recipe(Path(__file__).parents[2] / "config" / "eu-sizes.toml", None, 4)
    assert what_lanes_take(recipe) == {
        1: "Grade I (other sizes)",
        2: "Grade I (size 13, 12, 11, 10), II",
        4: "Grade III, and not inspected",
    }


def test_trend_shows_a_turn_for_the_worse_and_not_chance():
    lot = LineLot()
    for number in range(3000):
        lot.add("II" if number % 7 == 0 else "I", None, None, 1, "sound")
    assert lot.shares("grade")["I"].direction == 0
    for _ in range(200):
        lot.add("II", None, None, 2, "defect_area")
    first, second = lot.shares("grade")["I"], lot.shares("grade")["II"]
    assert (first.lately_pct, first.direction, second.direction) == (0, -1, 1)
    trend = lot.trend_pct("I")
    assert (len(trend), trend[0], trend[-1]) == (40, 85, 0)


def test_long_lot_is_counted_in_steps_and_anew_in_a_new_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(shares, "_ROWS_AT_ONCE", 4)
    lots, seen = PresentLots(), []
    for name, numbers, steps in (("old", range(10), 4), ("new", range(50, 53), 1)):
        store(tmp_path / name, map(decision, numbers))
        for _ in range(steps):
            with read_ledger(tmp_path / name) as ledger:
                lots.catch_up(ledger, status_of())
            seen.append(lots.of("a", 1) and lots.of("a", 1).fruit)
    assert seen == [None, None, 10, 10, 3]


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("count=9&line=&grade=&reason=", [1, 2, 3, 4]),
        ("count=9&line=2", [2]),
        ("count=9&grade=II", [2, 3]),
        ("count=9&grade=%20", [4]),
        ("count=9&reason=severe_defect", [3]),
        ("count=9&after=1&before=4", [2, 3]),
        ("grade=II", [3]),
        ("after=4", []),
    ],
)
def test_recent_fruit_is_filtered(tmp_path, query, numbers):
    downgraded = [decision(2, line=2, light_mm2=131), decision(3, severe_mm2=40)]
    store(tmp_path, [decision(1), *downgraded, decision(4, unfit=Reason.DARK)])
    page = words_of(getter(tmp_path, status_of())(f"/fruit?{query}"))
    assert [int(number) for number in re.findall(r"Fruit (\d)", page)] == numbers
    assert ("Light marks: 131 mm², over the limit of 100 mm²" in page) == (2 in numbers)


def test_wrong_query_and_missing_ledger_get_a_message(tmp_path):
    get = getter(tmp_path, status_of())
    for query in ("line=x", "count=1000", "reason=x", f"after={10**30}"):
        response = get(f"/fruit?{query}")
        assert (response.status_code, query.split("=")[0] in response.text) == (400, True)
    assert "no ledger yet" in get("/fruit").text


def test_pages_that_ask_together_share_one_drawing(tmp_path):
    live = Live(tmp_path, rings=None)
    transport = httpx2.ASGITransport(serving.make_app(live.routes))
    client = httpx2.AsyncClient(transport=transport, base_url="http://localhost")

    async def ask_together():
        return await asyncio.gather(*(client.get("/board") for _ in range(10)))

    with patch("gradingd.web.live.page", wraps=serving.page) as drawn:
        boards = asyncio.run(ask_together())
    assert drawn.call_count == 1 and all("Starting" in board.text for board in boards)


def test_slow_clients_lock_nobody_out_and_are_dropped(tmp_path, monkeypatch):
    listener, url = serving.listen(serving.LOOPBACK, 0)
    app = serving.make_app(Live(tmp_path, rings=None).routes)
    threading.Thread(target=serving.serve, args=(app, listener), daemon=True).start()
    slow = [socket.create_connection(listener.getsockname()) for _ in range(100)]
    for each in slow:
        each.send(b"GET / HT")
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
        assert "gradingd_healthy" in client.get("/metrics").text
        assert (client.head("/").status_code, client.head("/metrics").status_code) == (200, 200)
        assert client.get("/", headers={"Host": "other.invalid"}).status_code == 400
        assert client.post("/").status_code == 405
        assert client.get("/ledger.sqlite").status_code == 404
    monkeypatch.setattr(serving, "PATIENCE_S", 0.05)
    with socket.create_connection(listener.getsockname(), timeout=60) as silent:
        assert silent.recv(1) == b""
    for each in slow:
        each.close()


def test_fruit_in_no_lot_is_counted_from_the_start_with_no_look_at_earlier_runs(
    tmp_path, monkeypatch
):
    store(tmp_path, [decision(number, None) for number in range(10)])
    monkeypatch.setattr(shares, "_ROWS_AT_ONCE", 4)
    with read_ledger(tmp_path) as ledger:
        [started_s] = ledger.execute(
            "SELECT avg(time_s) FROM decisions WHERE fruit IN (6, 7)"
        ).fetchone()
        status = status_of(age_s=0, lines=(replace(LINE, lot=None),))
        (lots := PresentLots()).catch_up(ledger, replace(status, uptime_s=time.time() - started_s))

    assert lots.of(None, 1).fruit == 3
