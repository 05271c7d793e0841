"""Starting, signals, lots that survive, and a service whose surroundings fail."""

import json
import os
import select
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import platformdirs
import psutil
import pytest

from gradingd.capture.images import Photo, PhotoCapture
from gradingd.errors import InputError
from gradingd.fruit import ValveOutcome
from gradingd.protocol import control, sockets
from gradingd.protocol.control import AskStatus, StartLot, Upload, ask
from gradingd.protocol.machine import Decided, StopFeeding, ValveReport
from gradingd.service.workers.kernels import FIRST_HALF, SECOND_HALF, TURNING, load
from gradingd.vision.model import load_model, make_model, save_model
from tests.drawn import drawn_fruit
from tests.records.made import Office, query
from tests.service.running import Machine, Service, capture, gradingd, is_gone, wait_for


def recipe(best):
    return f'[[grades]]\nname="{best}"\nlane=1\nmax_light_mm2=9999\n[[grades]]\nname="rest"\n'


def grade_one(service, line=1):
    with Machine(line) as machine:
        machine.throw(capture(0))
        machine.finish()
    return service.decisions(1, connection=machine.link.connection)[0]


def other_model():
    return make_model(replace(load_model(None).stored, name="other"))


def is_trying_a_model(service):
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(service.process.pid).children()
        return any("gradingd.service.workers.warm_up" in child.cmdline() for child in children)


def assert_pings_go_on(systemd, condition):
    """See one ping that was sent while the condition held."""
    wait_for(condition, 30)
    while select.select([systemd], [], [], 0)[0]:
        systemd.recv(100)
    assert systemd.recv(100) == b"WATCHDOG=1" and condition()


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
        os.kill(service.stage("dsp").pid, signal.SIGKILL)
        assert_pings_go_on(systemd, lambda: not service.stage("dsp").up)
        wait_for(lambda: service.stage("dsp").up)
        save_model(other_model(), model := service.folder / "m.model")
        with ThreadPoolExecutor() as pool:
            pool.submit(ask, StartLot("a", (2,), Upload("m", model.read_bytes())))
            assert_pings_go_on(systemd, lambda: is_trying_a_model(service))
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

    save_model(other := other_model(), model)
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

    service.config.write_text(service.config.read_text() + "belt.speed_m_s = 3.9")
    service.process.send_signal(signal.SIGHUP)
    assert wait_for(lambda: service.events("reloaded", unchanged_lines="2"))
    wait_for(lambda: "file's belt changed" in service.events("alarm", name="reload")[-1]["text"])

    family = psutil.Process(service.process.pid).children()
    with Machine(3, lot="killed") as machine:
        machine.link.send(ValveReport(3, 0, 2, None))  # the recipe leaves that lane unused
        machine.listen_until((service.state / "alarms.json").exists)
        os.kill(service.stage("recorder").pid, signal.SIGSTOP)
        os.kill(service.stage("dsp").pid, signal.SIGSTOP)
        for _ in range(5):
            machine.throw()
        service.end(signal.SIGKILL)
        assert len(family) == 6
        wait_for(lambda: all(is_gone(process.pid) for process in family), 30)
        assert service.ledger("SELECT count(*) FROM decisions WHERE lot = 'killed'") == [(5,)]

        shutil.rmtree(service.runtime)  # as systemd does by default
        service.start("--recipe", own)
        assert "valve_2" in service.alarms() and "reload" not in service.alarms()
        machine.link._heard_ns = time.monotonic_ns()  # a slow start must not try its patience
        machine.listen_until(lambda: machine.link.lost and machine.link.connection)
        machine.feed_until(lambda: any(each.grade for each in machine.told(Decided)))
        machine.finish()
    assert not service.events("decision", reason="bad_frame")
    gradingd("status", "--acknowledge")
    history = "SELECT lot, acknowledged FROM alarms WHERE name = 'valve_2' AND cleared_s NOTNULL"
    assert wait_for(lambda: service.ledger(history), 60) == [("killed", 1)]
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
    with Office(service.folder) as next_run:
        next_run.books.adopt_gaps(service.runtime / "gaps.json")
    lost = "SELECT sum(count) FROM gaps WHERE record = 'ledger' AND lot = 'unheard'"
    assert query(service.folder, lost) == [(machine.count,)]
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


def test_clients_of_a_frozen_service_give_up(service, monkeypatch):
    monkeypatch.setattr(control, "_SILENCE_MS", 50)
    (service.runtime / sockets.FRAME_FILES).mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(str(service.runtime / sockets.CONTROL))
        frozen.listen(0)  # so its queue of callers is full at once
        for client in (lambda: ask(AskStatus()), lambda: ask(StartLot("a", (1,))), Machine):
            with pytest.raises(InputError, match="does not answer"):
                client()


def test_a_first_start_sorts_in_mirrors_while_files_wait_for_the_other_kernels(
    service, monkeypatch
):
    load((*FIRST_HALF, *SECOND_HALF, *TURNING))
    (cache := service.folder / "cache").mkdir()
    usual = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gradingd")
    for kernels in Path(usual).iterdir():
        if not kernels.name.startswith("lens-"):  # the quickest to compile, of the rollers'
            (cache / kernels.name).symlink_to(kernels)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    service.start()
    [compiler] = wait_for(psutil.Process(service.stage("camera").pid).children, 30)
    compiler.suspend()

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Machine, 2, from_files=True)
        assert grade_one(service)["grade"] and not waiting.done()
        compiler.resume()
        with waiting.result() as files:
            files.throw(PhotoCapture((Photo(drawn_fruit()),) * 2))
            assert files.finish()[0].grade
    assert not service.events("stage_died")
