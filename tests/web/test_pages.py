"""The live page, /metrics and the HTML report, from one real service on this host."""

import shutil
import signal
import socket
import subprocess
from collections import Counter
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from gradingd.cli.report import report
from gradingd.fruit import Reason
from gradingd.records.ledger import Missing
from tests.records.made import AWKWARD_LOTS, RECIPE, START_S, decision, report_json, run, store
from tests.service import running
from tests.service.running import Machine, Service, capture, wait_for

FRUIT_EACH = 3
PATIENT = {"timeout": 60_000}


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
                    machine.throw(capture(line + number))
                machine.finish()
        service.graded_while_taken = service.decisions(FRUIT_EACH * len(AWKWARD_LOTS))
        squatter.close()
        service.url = wait_for(lambda: service.events("page"))[0]["url"]
        wait_for(lambda: "\ngradingd_healthy 1.0" in get(service, "/metrics")[1])
        yield service


def get(service, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", service.port, timeout=60)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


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
    families = text_string_to_metric_families(get(service, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    lanes = {s.labels["lane"]: s.value for s in samples if s.name == "gradingd_lane_fruit_total"}
    assert lanes == Counter(str(each["lane"]) for each in service.graded_while_taken)
    assert [s.labels["lot"] for s in samples if s.name == "gradingd_line_info"] == AWKWARD_LOTS


def test_promtool_accepts_the_metrics(service):
    promtool = shutil.which("promtool") or pytest.skip("needs promtool, from Debian's prometheus")
    text = get(service, "/metrics")[1]
    checked = subprocess.run(
        [promtool, "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


def test_server_is_read_only_and_answers_only_to_its_own_names(service):
    assert get(service, "/", Host=f"localhost:{service.port}")[0] == 200
    assert get(service, "/", Host="other.invalid")[0] == 400
    assert get(service, "/", "POST")[0] == 405
    assert get(service, "/ledger.sqlite")[0] == 404
    with socket.create_connection(("127.0.0.1", service.port)):  # a client that never speaks
        assert get(service, "/metrics")[0] == 200


def test_html_report(page, tmp_path):
    lot = "<b>x</b>"
    decisions = [decision(n, lot, light_mm2=200 * (n % 4 == 0)) for n in range(8)]
    gap = Missing("ledger", "no room", lot, 1, START_S, START_S, 5)
    store(tmp_path, [*decisions, decision(8, lot, unfit=Reason.DARK)], gaps=[gap])
    path = tmp_path / "report.html"
    run(report, "--html", path, state=tmp_path)
    page.goto(path.as_uri())
    assert (page.inner_text("h1"), page.inner_text("#total")) == (lot, "9")
    assert page.locator("#grade td:nth-child(3)").all_inner_texts() == ["6", "2", "0", "1"]
    best, second = (bar.bounding_box()["width"] for bar in page.locator("#grade .bar *").all()[:2])
    assert best / second == pytest.approx(3, rel=0.02)
    columns = page.locator("#trend .column div").all()
    assert len(columns) == 9 and all(part.bounding_box()["height"] > 100 for part in columns)
    assert "5 fruit of line 1 missing from the ledger" in page.inner_text(".alarm")
    assert page.urls == [path.as_uri()]


def test_live_page_follows_the_service_to_its_end(service, page):
    page.goto(service.url)
    assert page.locator("#lines .lot").all_inner_texts() == AWKWARD_LOTS
    assert page.inner_text("#total") == "12"
    assert page.inner_text("#stages").split()[1:4] == ["camera", "dsp", "neuro"]
    with Machine(1) as machine:
        machine.throw(capture(0, shares=(0, 0, 1)))
        machine.finish()
    expect(page.locator("#total")).to_have_text("13", **PATIENT)
    marks = service.decisions(13)[-1]["marks"]
    newest = page.locator("figure").first
    assert marks and newest.locator("circle").count() == len(marks)
    assert newest.locator("image").get_attribute("href").startswith("data:image/jpeg")
    service.end(signal.SIGTERM)
    expect(page.locator("#lost")).to_be_visible(**PATIENT)
    assert all(url.startswith((service.url, "data:")) for url in page.urls)
