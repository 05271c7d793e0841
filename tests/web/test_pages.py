"""The live page, /metrics and the HTML report, from one real service on this host."""

import re
import shutil
import signal
import socket
import subprocess
from collections import Counter

import httpx2
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from gradingd.cli.report import report
from gradingd.fruit import Reason
from gradingd.records.ledger import Missing
from gradingd.reports import words
from tests.records.made import AWKWARD_LOTS, RECIPE, START_S, decision, report_json, run, store
from tests.service import running
from tests.service.running import Machine, Service, capture, wait_for

FRUIT_EACH = 3
PATIENT = {"timeout": 60_000}
WIDTHS = (390, 768, 1280)
# Whatever reaches beyond the screen or its card, but for tables that can be scrolled.
STICKS_OUT = """[...document.querySelectorAll("body *:not(svg *, .sideways *, option)")]
  .filter((each) => each.getBoundingClientRect().right > 1 + (
    each.parentElement.closest(".card")?.getBoundingClientRect().right ?? innerWidth))
  .map((each) => each.outerHTML.slice(0, 80))"""
PLACES = """[...document.querySelectorAll(".line, .grades tr, .outlets tr, #alarms, #gallery li")]
  .map((each) => each.getBoundingClientRect()).map(({ x, y }) => [x, y])"""


@pytest.fixture(scope="module")
def service():
    """It grades while its port is taken, and has the port by the time that a test gets it."""
    with socket.create_server(("127.0.0.1", 0)) as squatter, Service() as service:
        service.port = squatter.getsockname()[1]
        service.config.write_text(running.CONFIG.replace("port = 0", f"port = {service.port}"))
        service.start()
        service.alarms_while_taken = wait_for(service.alarms)
        for line, lot in enumerate(AWKWARD_LOTS, start=1):
            with Machine(line, lot=lot) as machine:
                for number in range(FRUIT_EACH):
                    machine.throw(capture(line + number, shares=(0.3, 0.4, 0.3)))
                machine.finish()
        service.graded_while_taken = service.decisions(FRUIT_EACH * len(AWKWARD_LOTS))
        squatter.close()
        service.url = wait_for(lambda: service.events("page"))[0]["url"]
        wait_for(lambda: "\ngradingd_healthy 1.0" in metrics(service))
        yield service


def metrics(service):
    return httpx2.get(f"{service.url}metrics", trust_env=False, timeout=60).text


def test_taken_port_raises_an_alarm_and_stops_no_grading(service):
    assert "monitor_port" in service.alarms_while_taken
    assert any(each["grade"] for each in service.graded_while_taken)


@pytest.mark.parametrize("lot", AWKWARD_LOTS)
def test_report_equals_the_log_and_the_ledger(service, lot):
    logged = [each for each in service.graded_while_taken if each["lot"] == lot]
    found = report_json(service.state, "--lot", lot)
    rows = [row for row in service.ledger("SELECT lot, grade FROM decisions") if row[0] == lot]
    assert found["count"] == len(logged) == len(rows) == FRUIT_EACH
    reported = +Counter({grade: tally["count"] for grade, tally in found["grades"].items()})
    assert reported == Counter(each["grade"] for each in logged if each["grade"])
    assert reported == Counter(grade for _, grade in rows if grade)
    logged_kg = sum(each["mass_g"] or 0 for each in logged) / 1000
    assert found["mass_kg"] == pytest.approx(logged_kg, abs=0.003)
    (service.folder / "same.toml").write_text(RECIPE.text)
    again = report_json(service.state, "--lot", lot, "--recipe", service.folder / "same.toml")
    assert (again["what_if"]["moved"], again["grades"]) == (0, found["grades"])


def test_metrics_count_what_the_log_does(service):
    families = text_string_to_metric_families(metrics(service))
    samples = [sample for family in families for sample in family.samples]
    lanes = {s.labels["lane"]: s.value for s in samples if s.name == "gradingd_lane_fruit_total"}
    assert Counter(lanes) == Counter(str(each["lane"]) for each in service.graded_while_taken)
    assert [s.labels["lot"] for s in samples if s.name == "gradingd_line_info"] == AWKWARD_LOTS


def test_promtool_accepts_the_metrics(service):
    promtool = shutil.which("promtool") or pytest.skip("needs promtool, from Debian's prometheus")
    text = metrics(service)
    checked = subprocess.run(
        [promtool, "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


def test_html_report(page, tmp_path):
    lot = "<b>x</b>"
    decisions = [decision(n, lot, light_mm2=200 * (n % 4 == 0)) for n in range(8)]
    gap = Missing("ledger", "no room", lot, 1, START_S, START_S, 5)
    store(tmp_path, [*decisions, decision(8, lot, unfit=Reason.DARK)], gaps=[gap])
    path = tmp_path / "report.html"
    run(report, "--html", path, state=tmp_path)
    page.goto(path.as_uri())
    assert (page.inner_text("h1"), page.inner_text("#total")) == (f"Lot {lot}", "9")
    assert page.locator("#grade td:nth-child(3)").all_inner_texts() == ["6", "2", "0", "1"]
    bars = page.locator("#grade .bar div").all()
    best, second = (bar.bounding_box()["width"] for bar in bars[:2])
    assert best / second == pytest.approx(3, rel=0.02)
    columns = page.locator("#trend .column div").all()
    assert len(columns) == 9 and all(part.bounding_box()["height"] > 100 for part in columns)
    assert "5 fruit of line 1 missing from the ledger" in page.inner_text(".alarm")
    assert page.urls == [path.as_uri()]


def test_report_fits_every_screen_and_prints_for_a_grower(service, page, tmp_path):
    path = tmp_path / "report.html"
    lots = [f"--lot={lot}" for lot in AWKWARD_LOTS]
    run(report, *lots, "--html", path, state=service.state)
    page.goto(path.as_uri())
    assert page.locator(".examples image").count() > 0
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(STICKS_OUT) == []
    pdftotext = shutil.which("pdftotext") or pytest.skip("needs Debian's poppler-utils")
    printed = subprocess.check_output([pdftotext, "-", "-"], input=page.pdf(format="A4")).decode()
    sheets = printed.split("\f")[:-1]
    assert len(sheets) > 1 and all(AWKWARD_LOTS[-1] in sheet for sheet in sheets)
    assert "Light marks at most 100 mm²" in printed and "Estimated mass" in printed
    assert "_" not in printed


@pytest.mark.parametrize("width", WIDTHS)
def test_live_page_fits_and_opens_a_downgraded_fruit_by_keyboard(service, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(service.url)
    assert page.locator("#lines .lot").all_inner_texts() == AWKWARD_LOTS
    cards = page.locator("#gallery button")
    expect(cards).to_have_count(len(service.graded_while_taken), **PATIENT)
    assert page.evaluate(STICKS_OUT) == []

    logged = next(each for each in service.graded_while_taken if each["limit"] and each["marks"])
    wanted = {name: logged[name] for name in ("line", "grade", "reason")}
    for name, value in wanted.items():
        page.select_option(f"#choose-{name}", str(value))
    expect(cards).to_have_count(len(service.events("decision", **wanted)), **PATIENT)
    cards.first.press("Enter")
    opened = page.locator("#opened")
    expect(opened.locator(".limit")).to_have_text(words.limit(logged["limit"]))
    assert opened.locator(".sheet .outline").count() == len(logged["marks"])
    assert opened.locator(".sheet").bounding_box()["width"] > min(0.8 * width, 700)
    assert page.evaluate(STICKS_OUT) == []
    page.keyboard.press("Escape")
    expect(cards.first).to_be_focused()


def test_live_page_can_show_one_line_alone(service, page):
    page.goto(f"{service.url}?line=2")
    expect(page.locator("#gallery button").first).to_be_visible(**PATIENT)
    assert page.locator("#lines .lot").all_inner_texts() == [AWKWARD_LOTS[1]]


def test_live_page_follows_the_service_to_its_end_and_nothing_moves(service, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(service.url)
    cards = page.locator("#gallery button")
    expect(cards).to_have_count(12, **PATIENT)
    assert "cannot use" in page.inner_text("#history")
    cards.first.focus()
    before = page.evaluate(PLACES)
    with Machine(1, lot="bad") as machine:
        for number in range(8):
            machine.throw(capture(number, shares=(0, 0, 1)))
        machine.finish()
    expect(page.locator("#line-1 .count")).to_have_text("8 fruit", **PATIENT)
    best = sum(each["grade"] == "I" for each in service.decisions(8, lot="bad"))
    assert page.locator("#line-1 .graded .share").first.inner_text() == f"{best / 8:.1%}"
    expect(cards).to_have_count(18, **PATIENT)
    assert page.evaluate(PLACES)[: len(before)] == before
    expect(cards.first).to_be_focused()

    page.select_option("#choose-line", "1")
    expect(cards).to_have_count(FRUIT_EACH + 8, **PATIENT)
    page.click("#earlier")
    expect(page.locator("#gallery-note")).to_contain_text("No earlier", **PATIENT)
    assert page.is_checked("#hold")
    service.end(signal.SIGTERM)
    expect(page.locator("#heard")).to_be_in_viewport(**PATIENT)
    shown = page.inner_text("body")
    assert "Healthy" not in shown and not re.search(r"\d fruit/s", shown)
    assert page.title().startswith("Out of date")
    assert all(url.startswith((service.url, "data:")) for url in page.urls)
