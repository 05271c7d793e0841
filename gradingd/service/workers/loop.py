"""The loop of the camera, dsp and neuro processes: jobs in, results out."""

import time
import traceback
from collections.abc import Callable, Mapping

import zmq

from gradingd.fruit import NS_PER_MS, Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.protocol import sockets
from gradingd.protocol.jobs import Job, Result
from gradingd.protocol.stages import TO_WORKER
from gradingd.service.child import BEAT_MS, Child
from gradingd.service.priority import MESSENGER_PRIORITY, WorkerPriority, real_time
from gradingd.service.processes import processes

# With this many jobs at hand, results leave together, which saves more time than they lose. They
# wait for one another this long at most, so that the next stage can start on them.
_BUSY_JOBS = 5
_GATHER_NS = 5 * NS_PER_MS


def start_worker() -> Child:
    """Set a worker up. ZeroMQ's thread gets real-time priority, or results would wait for it."""
    child = Child()
    with real_time(MESSENGER_PRIORITY):
        _ = child.socket  # the first socket starts that thread
    return child


def serve(
    child: Child,
    work: Callable[[Job], Result],
    readers: Mapping[sockets.Socket, Callable[[], None]] | None = None,
    between_jobs: Callable[[], None] = lambda: None,
) -> None:
    """Do jobs until SIGTERM. Each of the `readers` is called when its socket has something."""
    priority = WorkerPriority(sum(bool(each.stage) for each in processes(child.config).values()))
    readers = {child.socket: lambda: _do_jobs(child, work, priority), **(readers or {})}
    poller = zmq.Poller()
    for socket in readers:
        poller.register(socket, zmq.POLLIN)
    while not child.stopping:
        child.check_in()
        between_jobs()
        priority.review()
        for socket, _ in poller.poll(BEAT_MS):
            readers[socket]()


def _do_jobs(child: Child, work: Callable[[Job], Result], priority: WorkerPriority) -> None:
    jobs = [part for parts in sockets.receive(child.socket, limit=8) for part in parts]
    gather_ns = _GATHER_NS if len(jobs) >= _BUSY_JOBS else 0
    results, sent_ns = [], time.monotonic_ns()
    for job in jobs:
        priority.review()
        results.append(_attempt(work, TO_WORKER.decode(job)))
        if (now_ns := time.monotonic_ns()) - sent_ns >= gather_ns:
            child.send(*results)
            child.check_in()
            results, sent_ns = [], now_ns
    if results:
        child.send(*results)


def _attempt(work: Callable[[Job], Result], job: Job) -> Result:
    try:
        return work(job)
    except Exception:
        # One strange fruit must not cost all the others the seconds of a restart.
        traceback.print_exc()
        return Result(job.key, Inspection(Measurements(), unfit=Reason.STAGE_FAULT))
