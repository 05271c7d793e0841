"""Real processes are killed and frozen while fruit is in flight."""

import os
import signal

import pytest

from gradingd.fruit import Reason
from gradingd.protocol.machine import Decided, ValveCommand
from tests.service.running import Machine, Service, is_gone, wait_for

BLOWS = pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])


@pytest.fixture(scope="module")
def service():
    with Service() as service:
        yield service.start()


def strike(service, machine, name, blow):
    """Hit a stage in mid-stream, and feed on until fruit that came after its return is graded."""
    for _ in range(4):
        machine.throw()
    before = service.stage(name)
    os.kill(before.pid, blow)
    machine.feed_until(lambda: (stage := service.stage(name)).up and stage.pid != before.pid)
    assert is_gone(before.pid)
    machine.feed_until(lambda: machine.link.connection and f"{name}_down" not in service.alarms())
    for _ in range(8):
        machine.throw()
    decided = machine.finish()
    assert all(each.grade for each in decided[-4:])
    cause = "signal 9" if blow == signal.SIGKILL else "no heartbeat"
    assert service.events("stage_died", stage=name)[-1]["cause"] == cause
    return decided


@BLOWS
@pytest.mark.parametrize("name", ["camera", "dsp", "neuro"])
def test_grading_resumes_after_a_worker_fails(service, name, blow):
    lot = f"{name} {blow}"
    with Machine(lot=lot) as machine:
        strike(service, machine, name, blow)

    logged = service.decisions(machine.count, lot=lot)
    assert [each["fruit"] for each in logged] == list(range(1, machine.count + 1))
    inspected = {each["fruit"] for each in logged if each["complete"] and each["grade"]}
    assert {command.fruit for command in machine.told(ValveCommand)} <= inspected
    missed = [each for each in logged if each["grade"] is None]
    assert {each["lane"] for each in missed} <= {3}
    if blow == signal.SIGSTOP:
        assert {Reason.STAGE_FAULT, Reason.LATE} & {each["reason"] for each in missed}


@BLOWS
@pytest.mark.parametrize("name", ["recorder", "monitor"])
def test_no_fruit_suffers_when_the_recorder_or_the_monitor_fails(service, name, blow):
    lot = f"{name} {blow}"
    with Machine(lot=lot) as machine:
        decided = strike(service, machine, name, blow)

    assert all(each.grade for each in decided)
    assert service.events("alarm", name=f"{name}_down")
    query = f"SELECT fruit FROM decisions WHERE lot = '{lot}' ORDER BY fruit"
    wait_for(lambda: service.ledger(query) == [(n,) for n in range(1, machine.count + 1)], 60)


@BLOWS
def test_fruit_that_dies_with_the_supervisor_is_logged_as_a_gap(service, blow):
    lot = f"supervisor {blow}"
    with Machine(lot=lot) as machine:
        machine.feed_until(lambda: service.events("decision", lot=lot))
        strike(service, machine, "supervisor", blow)

    wait_for(lambda: service.events("decision", lot=lot, fruit=machine.count))
    logged = [each["fruit"] for each in service.events("decision", lot=lot)]
    gaps = service.events("gap", lot=lot, reason="supervisor_restart")
    missing = [number for gap in gaps for number in range(gap["first"], gap["last"] + 1)]
    assert missing and len(logged) == len(set(logged))
    assert {*logged, *missing} == set(range(1, machine.count + 1))
    assert machine.link.lost + len(machine.told(Decided)) == machine.count
    # The successor knows nothing of that fruit, so it can neither command nor cancel its jets.
    assert missing[-1] not in {command.fruit for command in machine.told(ValveCommand)}


def test_sixth_restart_in_a_minute_ends_the_service():
    with Service() as service:
        service.start()
        killed = set()
        for _ in range(6):
            killed.add(pid := wait_for(lambda: {service.stage("dsp").pid} - killed - {None}).pop())
            os.kill(pid, signal.SIGKILL)
        status, errors = service.end()
        assert len(service.events("stage_died")) == 6 and service.events("summary")

    assert status == 1
    assert "dsp process needed more than 5 restarts" in errors
