"""Starting, signals, lots that survive, and a service whose surroundings fail."""

import json
import os
import select
import signal
import socket
from dataclasses import replace

import psutil
import pytest

from gradingd.errors import InputError
from gradingd.fruit import ValveOutcome
from gradingd.protocol.machine import StopFeeding
from gradingd.vision.model import load_model, make_model, save_model
from tests.service.running import Machine, Service, capture, gradingd, is_gone, wait_for


def recipe(best):
    return f'[[grades]]\nname="{best}"\nlane=1\nmax_light_mm2=9999\n[[grades]]\nname="rest"\n'


def grade_one(service, line=1):
    with Machine(line) as machine:
        machine.throw(capture(0))
        machine.finish()
    return service.decisions(1, connection=machine.link.connection)[0]


@pytest.fixture
def service():
    with Service() as service:
        yield service


def test_sigterm_finishes_the_fruit_in_flight_and_systemd_hears_of_it(service, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(service.folder / "notify"))
        systemd.settimeout(240)
        monkeypatch.setenv("NOTIFY_SOCKET", systemd.getsockname())
        service.launch()
        wait_for(lambda: systemd.recv(100) == b"READY=1")
        assert gradingd("status").returncode == 0
        assert systemd.recv(100) == b"WATCHDOG=1"
        with Machine() as machine:
            for _ in range(5):
                machine.throw()
            # A datagram socket holds only ten messages.
            while select.select([systemd], [], [], 0)[0]:
                systemd.recv(100)
            service.process.terminate()
            decided = machine.finish()
            with pytest.raises(InputError, match="service"):
                machine.listen_until(lambda: False)
        assert service.end()[0] == 0
        wait_for(lambda: systemd.recv(100) == b"STOPPING=1")

    assert machine.told(StopFeeding)
    assert len(decided) == 5 and all(each.grade for each in decided)
    assert ValveOutcome.CONFIRMED in {each.valve for each in decided}
    assert service.events("summary")[0]["fruit"] == 5 == len(service.events("decision"))
    assert sorted(path.name for path in service.runtime.iterdir()) == ["frame-files", "lock"]


def test_ctrl_c_ends_a_simulation_with_both_summaries_and_no_orphans(service):
    service.start("--simulate", "--seed", "4")
    service.decisions(3, lot="demo")
    family = psutil.Process(service.process.pid).children(recursive=True)

    service.process.send_signal(signal.SIGINT)  # twice, as timeout sends it
    assert service.end(signal.SIGINT)[0] == 0
    *_, summary, landings = map(json.loads, service.log.read_text().splitlines())
    assert (summary["event"], landings["event"]) == ("summary", "landings")
    assert summary["fruit"] == landings["fruit"] == len(service.events("decision"))
    wait_for(lambda: all(is_gone(process.pid) for process in family), 30)


def test_reloads_and_lots_change_the_rules_and_survive_kill_9(service):
    own, given, model = (service.folder / name for name in ("own.toml", "given.toml", "m.model"))
    own.write_text(recipe("first"))
    shipped = load_model(None)
    save_model(shipped, model)
    service.start("--recipe", own, "--model", model)

    own.write_text(recipe("second"))
    model.write_text("cut off")
    service.process.send_signal(signal.SIGHUP)
    assert "m.model" in wait_for(lambda: service.events("alarm", name="reload"))[0]["text"]
    assert grade_one(service)["grade"] == "first"
    assert gradingd("status").returncode == 1

    save_model(other := make_model(replace(shipped.stored, calyx_crowding=3)), model)
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: service.events("reloaded"))
    decision = grade_one(service)
    assert (decision["grade"], decision["model"]) == ("second", other.hash)

    given.write_text("[[grades]]\nnam=1")
    refused = gradingd("lot", "never", "--line", 2, "--recipe", given)
    assert refused.returncode == 1 and refused.stderr.startswith(f"{given}: ")
    given.write_text(recipe("third"))
    assert gradingd("lot", 'Añejo "7"', "--line", 2, "--recipe", given).returncode == 0
    given.unlink()
    with Machine(1, lot="from hello"):
        wait_for(lambda: "from hello" in (service.state / "lines.json").read_text())

    family = psutil.Process(service.process.pid).children()
    os.kill(service.stage("dsp").pid, signal.SIGSTOP)
    service.end(signal.SIGKILL)
    assert len(family) == 6
    wait_for(lambda: all(is_gone(process.pid) for process in family), 30)

    service.start("--recipe", own)
    after = [grade_one(service, line) for line in (1, 2)]
    assert [(d["lot"], d["grade"]) for d in after] == [
        ("from hello", "second"),
        ('Añejo "7"', "third"),
    ]
    assert service.ledger("PRAGMA integrity_check") == [("ok",)]
    assert service.ledger("SELECT count(*) FROM decisions")[0][0] >= 2


def test_unread_output_and_a_broken_disk_raise_alarms_but_delay_no_valve(service):
    service.state.write_text("a file, so nothing can be written under it")
    unread, output = os.pipe2(os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(output, bytes(4096))
    os.set_blocking(output, True)
    service.launch(stdout=output)
    wait_for(lambda: (service.runtime / "control.sock").exists())
    with Machine(lot="unheard") as machine:
        machine.feed_until(lambda: service.alarms() >= {"log", "ledger", "lots"})
        machine.throw()
        decided = machine.finish()

    assert all(each.grade for each in decided)
    assert {each.valve for each in decided} <= {ValveOutcome.CONFIRMED, ValveOutcome.NONE}
    assert service.end(signal.SIGTERM)[0] == 0
    os.close(unread)
    os.close(output)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["status"], 1, "No service is running"),
        (["lot", "x"], 1, "No service is running"),
        (["lot", ""], 2, "1 to 200"),
        (["lot", "x", "--line", 257], 2, "1 to 256"),
        (["run", "--count", 3], 2, "need --simulate"),
        (["run", "--recipe", "missing.toml"], 1, "missing.toml: No such file"),
        (["feed", "missing.mcap"], 1, "missing.mcap: No such file"),
        (["feed", "x.mcap", "--speed", 0], 2, "--speed"),
    ],
)
def test_wrong_use_gets_one_message(service, arguments, status, words):
    result = gradingd(*arguments)

    assert result.returncode == status
    assert words in result.stderr and "Traceback" not in result.stderr


def test_records_give_way_and_idle_workers_run_in_real_time_where_the_supervisor_may(service):
    service.start()
    grade_one(service)

    def policy(thread):
        return os.sched_getscheduler(thread) & ~os.SCHED_RESET_ON_FORK

    assert policy(service.stage("recorder").pid) == os.SCHED_BATCH
    allowed = policy(service.stage("supervisor").pid)
    for name in ("camera", "dsp", "neuro"):
        wait_for(lambda pid=service.stage(name).pid: policy(pid) == allowed)  # noqa: B008
