"""Starts one child process, watches its heartbeat, and starts it again when it dies or hangs."""

import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from gradingd.protocol.events import StageStatus
from gradingd.service.processes import Process
from gradingd.service.spawning import memory_file, spawn

TICK_S = 0.1
MAX_RESTARTS = 5  # in a minute
CLEAN_EXIT = "exit status 0"

_START_S = 300  # with nowhere to cache them, every start compiles the kernels
_PAUSE_S = 10  # before trying again with a process that keeps failing


class Restarter:
    """Silence is counted in our own ticks, so that a pause of the whole computer kills nobody."""

    def __init__(self, process: Process, hang_s: float, shared: Sequence[int]) -> None:
        self.process = process
        self.up = False
        self.restarts = 0
        self._hang_s = max(hang_s, process.disk_wait_s)
        self._shared = shared
        self._child: subprocess.Popen[bytes] | None = None
        self._heartbeat = -1
        self._silent_ticks = 0
        self._deaths_s: deque[float] = deque(maxlen=MAX_RESTARTS + 1)

    @property
    def status(self) -> StageStatus:
        """How the process is doing."""
        pid = self._child.pid if self._child else None
        return StageStatus(self.process.name, pid, self.up, self.restarts)

    @property
    def running(self) -> bool:
        """Whether there is a process, ready or not."""
        return self._child is not None

    @property
    def exhausted(self) -> bool:
        """Whether it has died too often."""
        deaths_s = self._deaths_s
        return len(deaths_s) > MAX_RESTARTS and deaths_s[-1] - deaths_s[0] < 60

    @property
    def due(self) -> bool:
        """Whether it should be started now."""
        resting = self.exhausted and time.monotonic() - self._deaths_s[-1] < _PAUSE_S
        return not self.running and not resting

    def start(self, launch: bytes) -> None:
        """Start the process."""
        self._heartbeat, beat = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with memory_file(launch) as stdin:
            arguments = [self.process.module, self.process.name, str(beat)]
            last_signal = signal.SIGCONT if self.process.outlives_parent else signal.SIGKILL
            self._child = spawn(arguments, last_signal, stdin=stdin, pass_fds=(beat, *self._shared))
        os.close(beat)
        self._silent_ticks = 0

    def tick(self) -> str | None:
        """Look at the process once. If it has just ended or hung, say how."""
        if self._child is None:
            return None
        self._silent_ticks += 1
        with suppress(BlockingIOError):
            if os.read(self._heartbeat, 4096):
                self.up, self._silent_ticks = True, 0
        if (code := self._child.poll()) is not None:
            cause = f"exit status {code}" if code >= 0 else f"signal {-code}"
        elif self._silent_ticks >= round((self._hang_s if self.up else _START_S) / TICK_S):
            cause = "no heartbeat"
        else:
            return None
        self.kill()
        self.restarts += 1
        self._deaths_s.append(time.monotonic())
        return cause

    def terminate(self) -> None:
        """Ask the process to finish."""
        if self._child:
            self._child.terminate()

    def kill(self, grace_s: float = 0) -> None:
        """End the process, unless it ends by itself in time."""
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(grace_s)
            self._child.kill()
            # One that is stuck in a disk's driver cannot die yet, and must not hold us up.
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(TICK_S)
            os.close(self._heartbeat)
            self._child, self.up = None, False
