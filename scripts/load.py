"""A real service under load from frames in memory, for bench-service and soak."""

import gc
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from gradingd.capture.images import Pixels
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S, Reason, ValveOutcome
from gradingd.protocol.control import AskStatus, ask
from gradingd.protocol.link import Link
from gradingd.protocol.machine import Decided, Frame, Hello, Image, Trigger, ValveAck, ValveCommand
from gradingd.records.ledger import LEDGER
from hwsim.fruit.crop import Crop
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import launches
from hwsim.rig import Rig
from hwsim.scenario import Scenario

LINE_FRUIT_PER_S = 15

_IMAGES = (Image(Config().chamber.width, Config().chamber.height),)
_UNFINISHED = {Reason.LATE, Reason.OVERLOAD, Reason.STAGE_FAULT, Reason.NO_FRAME, Reason.BAD_FRAME}
_MISSED = {ValveOutcome.LATE, ValveOutcome.UNCONFIRMED}


def render_frames(count: int, seed: int, blemished: bool = False) -> list[Pixels]:
    """Return flat frames of the reference machine, each of another fruit."""
    rig = Rig(Config(), Scenario(crop=Crop(every_view_blemished=blemished)), seed, count=count)
    return [expose(rig, launch, False).pixels.ravel() for launch in launches(rig)]


@dataclass
class Outcome:
    """One spell of feeding."""

    fruit: int
    seconds: float
    decided: int = 0
    unfinished: int = 0  # sent down for lack of time
    missed_jets: int = 0
    incomplete: int = 0  # in the worst grade, with measurements that were never finished
    on_record: int = 0
    gaps: dict[str, int] = field(default_factory=dict)
    latencies_ns: list[int] = field(default_factory=list)

    @property
    def flawless(self) -> bool:
        """Whether every fruit was fully inspected, in time, and is in the ledger."""
        faults = self.unfinished + self.missed_jets + self.incomplete
        return not faults and self.on_record == self.fruit

    @property
    def graded_per_s(self) -> float:
        """The rate of fruit whose inspection gave it a verdict, and whose jet was on time."""
        return (self.decided - self.unfinished - self.missed_jets) / self.seconds

    def count(self, decided: Decided) -> None:
        """Take one decision."""
        self.decided += 1
        self.unfinished += decided.reason in _UNFINISHED
        self.missed_jets += decided.valve in _MISSED
        if decided.graded_after_ns is not None:
            self.latencies_ns.append(decided.graded_after_ns)

    def latency_ms(self, percentile: float) -> float:
        """Return a percentile of the time from a trigger until its grade was known."""
        if not self.latencies_ns:
            return np.inf
        return float(np.percentile(self.latencies_ns, percentile)) / NS_PER_MS

    def __str__(self) -> str:
        return (
            f"{self.fruit} fruit in {self.seconds:g} s: {self.unfinished} not inspected in time, "
            f"{self.incomplete} stopped early, {self.missed_jets} late pulses, "
            f"{self.on_record} in the ledger; p99 {self.latency_ms(99):.1f} ms"
        )


class Service:
    """`gradingd run` with its defaults, its log going to a file."""

    def __init__(self, folder: Path, config: str) -> None:
        self.state = folder / "state"
        (folder / "config.toml").write_text(f"monitor.port = 0\n{config}")
        command = [Path(sys.executable).with_name("gradingd"), "run", "--config", "config.toml"]
        started_s = time.monotonic()
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log)
        while " ready " not in (folder / "log").read_text():
            if self.process.poll() is not None:
                sys.exit("The service did not start.")
            time.sleep(0.02)
        self.start_s = time.monotonic() - started_s

    def pss_mb(self) -> float:
        """Return the memory of all its processes, with shared pages counted once."""
        total = 0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 1e6

    def cpu_s(self) -> dict[str, float]:
        """Return the processor time that each process has used, and the feeder's."""
        names = {stage.pid: stage.name for stage in ask(AskStatus()).stages}
        used = {names.get(each.pid, "parent"): sum(each.cpu_times()[:2]) for each in self._family()}
        return {**used, "feeder": time.process_time()}

    def restart_s(self, name: str) -> float:
        """Kill a stage, and return how long it took to come back."""
        [pid] = [stage.pid for stage in ask(AskStatus()).stages if stage.name == name]
        psutil.Process(pid).kill()
        killed_s = time.monotonic()
        while not any(s.name == name and s.up and s.pid != pid for s in ask(AskStatus()).stages):
            time.sleep(0.02)
        return time.monotonic() - killed_s

    def audit(self, outcome: Outcome, lot: str) -> None:
        """Count what the ledger holds of a lot, once the recorder has caught up."""
        give_up_s = time.monotonic() + 10
        with closing(sqlite3.connect(self.state / LEDGER)) as ledger:
            while outcome.on_record < outcome.fruit and time.monotonic() < give_up_s:
                time.sleep(0.5)
                outcome.on_record, outcome.incomplete = ledger.execute(
                    "SELECT count(*), count(CASE WHEN NOT complete THEN grade END) "
                    "FROM decisions WHERE lot = ?",
                    [lot],
                ).fetchone()
            time.sleep(1.2)  # the recorder notes its losses once a second
            query = "SELECT record, sum(count) FROM gaps WHERE lot = ? GROUP BY record"
            outcome.gaps = dict(ledger.execute(query, [lot]))

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children()]


@contextmanager
def running_service(config: str = "") -> Iterator[Service]:
    """Run a service with its runtime folder in memory, as under systemd, and its state on disk."""
    with TemporaryDirectory(dir="/dev/shm") as runtime, TemporaryDirectory() as folder:
        os.environ.update(GRADINGD_RUNTIME_DIR=runtime, GRADINGD_STATE_DIR=f"{folder}/state")
        service = Service(Path(folder), config)
        try:
            yield service
        finally:
            service.process.terminate()
            service.process.wait()


def feed(
    service: Service,
    frames: list[Pixels],
    lines: int,
    seconds: float,
    each_second: Callable[[], None] = lambda: None,
) -> Outcome:
    """Feed lines at 15 fruit a second each, evenly staggered, and answer their valve commands."""
    rate = lines * LINE_FRUIT_PER_S
    outcome, lot = Outcome(round(rate * seconds), seconds), f"load-{time.monotonic_ns()}"
    with Link(Hello(tuple(range(1, lines + 1)), lot=lot), frame_file_bytes=1 << 40) as link:
        offsets = [link.frame_file.store(pixels) for pixels in frames]
        if None in offsets:
            raise InputError("/dev/shm has no room for the frames. Use fewer.")
        gc.freeze()
        start_ns = due_ns = second_ns = time.monotonic_ns()
        sent = 0
        while sent < outcome.fruit or link.undecided:
            now_ns = time.monotonic_ns()
            while sent < outcome.fruit and due_ns <= now_ns:
                number, line = divmod(sent, lines)
                # Our poll rounds up to a millisecond. Any further delay counts against the service.
                link.send(Trigger(line + 1, number, min(now_ns, due_ns + NS_PER_MS)))
                # Each line goes through all the frames, since a repeat would be stale.
                offset = offsets[(number + line * max(len(frames) // lines, 1)) % len(frames)]
                link.send(Frame(0, line + 1, number, _IMAGES, offset=offset))
                sent += 1
                due_ns = start_ns + sent * NS_PER_S // rate
            for message in link.exchange(due_ns if sent < outcome.fruit else now_ns + NS_PER_S):
                if isinstance(message, ValveCommand):
                    in_time = time.monotonic_ns() < message.fire_ns
                    link.send(ValveAck(message.line, message.fruit, message.fire_ns, in_time))
                elif isinstance(message, Decided):
                    outcome.count(message)
            if now_ns >= second_ns:
                second_ns += NS_PER_S
                each_second()
    service.audit(outcome, lot)
    return outcome


def find_capacity(service: Service, frames: list[Pixels], seconds: float) -> int:
    """Return the most lines that a spell of this length bears, flawlessly and with no backlog."""
    borne, too_many = 0, 257
    while too_many - borne > max(1, borne // 30):
        lines = (borne + too_many) // 2
        outcome = feed(service, frames, lines, seconds)
        print(f"  {lines} lines, {outcome}", file=sys.stderr)
        if outcome.flawless and outcome.latency_ms(99) < 150:
            borne = lines
        else:
            too_many = lines
    return max(borne, 1)
