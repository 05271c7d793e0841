"""Who runs first when the cores are short. Threads inherit this from the one that starts them."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SUPERVISOR_PRIORITY = 10
MESSENGER_PRIORITY = 5
_WORKER_PRIORITY = 2
_BURST_S = 0.005  # of work beyond its share, after which a worker is busy
_REAL_TIME_SHARE = 0.5  # of the cores, for all workers together
_NICENESS = 4  # any more, and an overloaded service would leave too little time for its records


@contextmanager
def real_time(priority: int) -> Iterator[None]:
    """Run ahead of all ordinary threads, where the system allows it."""
    before = os.sched_getscheduler(0), os.sched_getparam(0).sched_priority
    _schedule(os.SCHED_FIFO, priority)
    try:
        yield
    finally:
        _schedule(*before)


class WorkerPriority:
    """Lets a worker run in real time while its load is light, so that no fruit waits for a core.

    A busy worker takes its turn like any other program, or it could starve the recorder, or the
    program that drives the valves.
    """

    def __init__(self, workers: int) -> None:
        self._most_share = _REAL_TIME_SHARE * min(len(os.sched_getaffinity(0)) / workers, 1)
        self._since_s, self._used_s = time.monotonic(), time.thread_time()
        self._excess_s = 0.0
        self._was_light = False

    def review(self) -> None:
        """Choose the priority for the time to come. Call it between jobs."""
        now_s, used_s = time.monotonic(), time.thread_time()
        self._excess_s += used_s - self._used_s - self._most_share * (now_s - self._since_s)
        self._excess_s = min(max(self._excess_s, 0), 4 * _BURST_S)
        self._since_s, self._used_s = now_s, used_s
        if (light := self._excess_s < _BURST_S) != self._was_light:
            self._was_light = light
            policy, priority = (os.SCHED_FIFO, _WORKER_PRIORITY) if light else (os.SCHED_OTHER, 0)
            _schedule(policy | os.SCHED_RESET_ON_FORK, priority)  # not for a library's threads


def give_way() -> None:
    """Never take a core from a fruit that is being graded, but keep a fair share of the time."""
    _schedule(os.SCHED_BATCH, 0)
    with suppress(OSError):
        os.nice(_NICENESS)


def _schedule(policy: int, priority: int) -> None:
    with suppress(OSError):  # not allowed, or in a sandbox that knows no such policy
        os.sched_setscheduler(0, policy, os.sched_param(priority))
