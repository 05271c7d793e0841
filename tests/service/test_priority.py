import errno
import os
from types import SimpleNamespace

import pytest

from gradingd.service import priority


@pytest.mark.parametrize(("cores", "workers", "most"), [(2, 3, 1 / 3), (2, 10, 0.1), (16, 3, 0.5)])
def test_workers_keep_real_time_priority_only_within_half_of_the_cores(
    monkeypatch, cores, workers, most
):
    now, policies = {"wall": 0.0, "used": 0.0}, []
    clock = SimpleNamespace(monotonic=lambda: now["wall"], thread_time=lambda: now["used"])
    monkeypatch.setattr(priority, "time", clock)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(os, "sched_setscheduler", lambda _, policy, __: policies.append(policy))
    worker = priority.WorkerPriority(workers)

    for share in (0.9 * most, 1.1 * most, 0):
        now["wall"], now["used"] = now["wall"] + 1, now["used"] + share
        worker.review()
        worker.review()

    plain = [policy & ~os.SCHED_RESET_ON_FORK for policy in policies]
    assert plain == [os.SCHED_FIFO, os.SCHED_OTHER, os.SCHED_FIFO]


@pytest.mark.parametrize("code", [errno.EPERM, errno.EINVAL])
def test_work_goes_on_where_the_system_refuses_priorities(monkeypatch, code):
    steps = []

    def refuse(_, policy, __):
        steps.append(policy)
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    with priority.real_time(priority.SUPERVISOR_PRIORITY):
        steps.append("work")

    assert steps == [os.SCHED_FIFO, "work", os.sched_getscheduler(0)]
