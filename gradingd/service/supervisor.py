"""The supervisor process: the scheduler, with a clock and sockets. It waits only for its poll."""

import math
import os
import time
from collections import defaultdict

import zmq

from gradingd.control.outputs import Assignment, Reply
from gradingd.control.scheduler import Scheduler
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol import sockets
from gradingd.protocol.events import STATUS, Notice, StageStatus, Status, Totals, Value
from gradingd.protocol.jobs import Dropped, Result, Spooled, Stage
from gradingd.protocol.stages import (
    TO_PARENT,
    TO_SUPERVISOR,
    TO_WORKER,
    Acknowledge,
    LotStarted,
    Ready,
    Setup,
    Stages,
    Taken,
    ToParent,
    ToSupervisor,
    Trouble,
)
from gradingd.service.child import Child, identity
from gradingd.service.journal import Journal
from gradingd.service.machines import Machines
from gradingd.service.outbox import Outbox, recall
from gradingd.service.priority import SUPERVISOR_PRIORITY, real_time
from gradingd.service.processes import MONITOR, PARENT, processes

_IDLE_MS = 25
_MIN_WAIT_MS = 5
_STATUS_NS = NS_PER_S // 4


class Supervisor:
    """One turn of `run` reads what has come, advances the scheduler, and sends what it says."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._processes = processes(child.config)
        past = recall(journal := Journal(child.private))
        checkpoint = past.checkpoint or child.launch.checkpoint
        self._scheduler = Scheduler(child.config, child.launch.setup, checkpoint, past.undecided)
        self._alarms = self._scheduler.alarms
        self._machines = Machines(child.runtime, self._scheduler)
        self._outbox = Outbox(journal, self._alarms)
        self._socket = sockets.open_socket(zmq.ROUTER)
        sockets.listen(self._socket, child.runtime, sockets.STAGES)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._stages: tuple[StageStatus, ...] = ()
        self._up: dict[bytes, str] = {}  # by identity, those that the parent says are up
        self._peers = {PARENT: identity(PARENT, os.getppid())}  # those that have also checked in
        self._troubles: defaultdict[str, set[str]] = defaultdict(set)
        self._monitor_is_free = False
        self._status_ns = 0
        # The loop may oversleep by this much, and a command still leaves well ahead of its pulse.
        self._min_wait_ms = min(
            _MIN_WAIT_MS, int(min(each.lead_ms for each in child.config.ejectors) / 10)
        )

    def run(self) -> None:
        """Serve until SIGTERM, and then until the last fruit is decided."""
        self._scheduler.resume(time.monotonic_ns())
        while not self._scheduler.is_closed(now_ns := self._turn()):
            if self._child.stopping:
                self._scheduler.close(now_ns)
        self._outbox.add(Notice(now_ns, "summary", "info", _summary(self._totals)), now_ns)
        self._outbox.commit(self._scheduler.checkpoint, now_ns)
        self._machines.close()

    @property
    def _totals(self) -> Totals:
        return self._scheduler.tally.totals

    def _turn(self) -> int:
        self._child.beat()
        # Waking for each message costs more than the message. While the workers have enough to
        # do, let messages gather, and leave the core to them.
        if self._scheduler.is_behind:
            time.sleep(self._min_wait_ms / 1000)
        wait_ms = _IDLE_MS
        if (deadline_ns := self._scheduler.next_deadline_ns) is not None:
            due_ms = math.ceil((deadline_ns - time.monotonic_ns()) / NS_PER_MS)
            wait_ms = min(wait_ms, max(self._min_wait_ms, due_ms))
        for socket, _ in self._poller.poll(wait_ms):
            if socket is self._socket:
                self._read_stages()
            else:
                self._machines.read()
        now_ns = time.monotonic_ns()
        self._send_outputs(now_ns)
        if now_ns >= self._status_ns:
            self._status_ns = now_ns + _STATUS_NS
            self._send_status(now_ns)
        return now_ns

    def _read_stages(self) -> None:
        for packed_sender, *parts in sockets.receive(self._socket, limit=64):
            sender, now_ns = bytes(packed_sender), time.monotonic_ns()
            name = PARENT if sender == self._peers[PARENT] else self._up.get(sender)
            if name is not None:
                for part in parts:
                    self._take(name, sender, TO_SUPERVISOR.decode(part), now_ns)

    def _take(self, name: str, sender: bytes, message: ToSupervisor, now_ns: int) -> None:
        match message:
            case Result():
                self._scheduler.finish(name, message, now_ns)
            case Spooled():
                self._scheduler.handle_spooled(message, now_ns)
            case Dropped(text):
                self._alarms.drop("malformed", text, now_ns)
            case Ready(is_compiling):
                self._machines.note_compiling(name, is_compiling)
                if name not in self._peers:
                    self._join(name, sender)
            case Taken():
                self._monitor_is_free = True
            case Trouble(alarm, None):
                self._alarms.clear(alarm, None, now_ns)
            case Trouble(alarm, str(text), True):
                self._alarms.latch(alarm, None, text, now_ns)
            case Trouble(alarm, str(text)):
                self._troubles[name].add(alarm)
                self._alarms.hold(alarm, None, text, now_ns)
            case Acknowledge():
                self._scheduler.acknowledge(now_ns)
            case Stages(stages):
                if stages != self._stages:
                    self._follow_stages(stages, now_ns)
            case Setup():
                self._scheduler.lots.set_rules(message)
            case LotStarted(lines, lot):
                self._scheduler.lots.start(lines, lot, now_ns)
            case Notice():
                self._outbox.add(message, now_ns)

    def _join(self, name: str, sender: bytes) -> None:
        self._peers[name] = sender
        if stage := self._processes[name].stage:
            self._scheduler.add_worker(name, stage)
        elif name == MONITOR:
            self._monitor_is_free = True
        # A machine's Hello waits in the socket until its fruit can be inspected.
        running = {
            process.stage for name, process in self._processes.items() if name in self._peers
        }
        if running >= set(Stage):
            self._poller.register(self._machines.socket, zmq.POLLIN)

    def _follow_stages(self, stages: tuple[StageStatus, ...], now_ns: int) -> None:
        self._stages = stages
        self._up = {identity(stage.name, stage.pid): stage.name for stage in stages if stage.up}
        for stage in stages:
            name = stage.name
            if name in self._peers and self._peers[name] not in self._up:
                del self._peers[name]
                if self._processes[name].stage:
                    self._scheduler.remove_worker(name, now_ns)
                for alarm in self._troubles.pop(name, ()):
                    self._alarms.clear(alarm, None, now_ns)
            if stage.up:
                self._alarms.clear(f"{name}_down", None, now_ns)
            elif stage.restarts and name != self._child.name:
                text = f"The {name} process is restarting. If this recurs, see the log for why."
                self._alarms.hold(f"{name}_down", None, text, now_ns)

    def _send_outputs(self, now_ns: int) -> None:
        jobs = defaultdict(list)
        for output in self._scheduler.advance(now_ns):
            if isinstance(output, Assignment):
                jobs[output.worker].append(TO_WORKER.encode(output.job))
            elif isinstance(output, Reply):
                self._machines.reply(*output)
            else:
                self._outbox.add(output, now_ns)
        self._outbox.commit(self._scheduler.checkpoint, now_ns)
        self._machines.flush(now_ns)
        for worker, parts in jobs.items():
            self._send(worker, parts)
        while self._machines.lots_started:
            self._tell_parent(self._machines.lots_started.pop(0))

    def _send_status(self, now_ns: int) -> None:
        status = Status(
            at_ns=now_ns,
            uptime_s=(now_ns - self._child.launch.checkpoint.started_ns) / NS_PER_S,
            stages=self._stages,
            lines=self._scheduler.line_statuses(now_ns),
            totals=self._totals,
            alarms=self._alarms.standing,
            latest=tuple(self._scheduler.tally.latest),
            lane_names=self._child.config.lane_names,
            stopping=self._child.stopping,
            recirculates=self._child.config.exits.recirculates,
        )
        packed = STATUS.encode(status)
        self._send(PARENT, [packed])
        if self._monitor_is_free and MONITOR in self._peers:
            self._monitor_is_free = False
            self._send(MONITOR, [packed])

    def _tell_parent(self, message: ToParent) -> None:
        self._send(PARENT, [TO_PARENT.encode(message)])

    def _send(self, name: str, parts: list[bytes]) -> None:
        sockets.send(self._socket, [self._peers[name], *parts])


def _summary(totals: Totals) -> dict[str, Value]:
    return {
        "fruit": totals.fruit,
        "grades": dict(sorted(totals.grades.items())),
        "no_grade": totals.fruit - sum(totals.grades.values()),
        "lanes": dict(sorted(totals.lanes.items())),
        "reasons": dict(totals.reasons),
        "valves": dict(totals.valves),
    }


def main() -> None:
    """Serve until SIGTERM."""
    child = Child()
    # Before the first socket, so that ZeroMQ's thread has the priority too.
    with real_time(SUPERVISOR_PRIORITY):
        Supervisor(child).run()
    zmq.Context.instance().destroy()


if __name__ == "__main__":
    main()
