"""Real processes are killed and frozen while fruit is in flight."""

import os
import signal

import pytest

from gradingd.fruit import Reason
from gradingd.protocol.machine import CancelValve, ValveCommand, ValveReport
from tests.service.running import Machine, Service, is_gone, wait_for

BLOWS = pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])


@pytest.fixture(scope="module")
def service():
    with Service() as service:
        yield service.start()


def test_records_give_way_and_idle_workers_run_in_real_time_where_the_supervisor_may(service):
    def policy(thread):
        return os.sched_getscheduler(thread) & ~os.SCHED_RESET_ON_FORK

    assert policy(service.stage("recorder").pid) == os.SCHED_BATCH
    allowed = policy(service.stage("supervisor").pid)
    for name in ("camera", "dsp", "neuro"):
        wait_for(lambda pid=service.stage(name).pid: policy(pid) == allowed)  # noqa: B008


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


# The parent kills what is frozen, so from then on the two blows are one. dsp and neuro share code.
@pytest.mark.parametrize(
    ("name", "blow"),
    [("camera", signal.SIGSTOP), ("dsp", signal.SIGSTOP), ("neuro", signal.SIGKILL)],
)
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


@pytest.mark.parametrize(
    ("name", "blow"), [("recorder", signal.SIGSTOP), ("monitor", signal.SIGKILL)]
)
def test_no_fruit_suffers_when_the_recorder_or_the_monitor_fails(service, name, blow):
    lot = f"{name} {blow}"
    with Machine(lot=lot) as machine:
        decided = strike(service, machine, name, blow)

    assert all(each.grade for each in decided)
    assert service.events("alarm", name=f"{name}_down")
    query = f"SELECT fruit FROM decisions WHERE lot = '{lot}' ORDER BY fruit"
    wait_for(lambda: service.ledger(query) == [(n,) for n in range(1, machine.count + 1)], 60)


@BLOWS
def test_every_fruit_is_decided_and_alarms_stay_when_the_supervisor_fails(service, blow):
    lot = f"supervisor {blow}"
    with Machine(lot=lot) as machine, Machine(line=2) as other:
        other.link.send(ValveReport(2, 0, 1, None))
        other.listen_until(lambda: "valve_1" in service.alarms())
        machine.feed_until(lambda: machine.told(ValveCommand))
        decided = strike(service, machine, "supervisor", blow)
        assert {"valve_1", "restart"} <= service.alarms()

    numbers = list(range(1, machine.count + 1))
    logged = service.decisions(machine.count, lot=lot)
    assert [each["fruit"] for each in logged] == numbers == [each.fruit for each in decided]
    assert Reason.RESTART in {each["reason"] for each in logged}
    assert not service.events("gap", lot=lot) and not machine.link.lost
    # A command that was accepted fires without the supervisor, and the records must not deny it.
    commanded = {command.fruit for command in machine.told(ValveCommand)}
    commanded -= {cancelled.fruit for cancelled in machine.told(CancelValve)}
    assert all(logged[number - 1]["valve"] in ("confirmed", "unconfirmed") for number in commanded)


def test_stalled_recorder_loses_nothing_when_the_supervisor_dies_too(service):
    with Machine(lot="stalled") as machine:
        os.kill(service.stage("recorder").pid, signal.SIGSTOP)
        for _ in range(5):
            machine.throw()
        machine.finish()
    for name in ("supervisor", "recorder"):
        os.kill(service.stage(name).pid, signal.SIGKILL)

    assert [each["fruit"] for each in service.decisions(5, lot="stalled")] == [1, 2, 3, 4, 5]
    wait_for(lambda: service.ledger("SELECT count(*) FROM decisions WHERE lot='stalled'") == [(5,)])


def test_sixth_restart_in_a_minute_ends_the_service():
    with Service("monitor.enabled = false") as service:
        service.start()
        killed = set()
        for _ in range(6):
            killed.add(pid := wait_for(lambda: {service.stage("dsp").pid} - killed - {None}).pop())
            os.kill(pid, signal.SIGKILL)
        status, errors = service.end()
        assert len(service.events("stage_died")) == 6 and service.events("summary")

    assert status == 1
    assert "dsp process needed more than 5 restarts" in errors
