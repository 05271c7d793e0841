"""What every child process has: its settings, its heartbeat and its socket to the supervisor.

The parent starts one as `python -m MODULE NAME HEARTBEAT_FD`, with a Launch on standard input.
"""

import gc
import os
import signal
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import zmq

from gradingd import paths
from gradingd.config.settings import Config
from gradingd.fruit import NS_PER_MS
from gradingd.protocol import sockets
from gradingd.protocol.codec import Codec
from gradingd.protocol.stages import LAUNCH, TO_SUPERVISOR, Ready, Taken, ToSupervisor, Trouble

BEAT_MS = 100


def identity(name: str, pid: int | None) -> bytes:
    """Return the name by which the supervisor tells a process from its predecessors."""
    return f"{name} {pid}".encode()


def connect_to_supervisor(runtime: Path, name: str) -> sockets.Socket:
    """Return this process's socket to the supervisor, and to any successor of it."""
    socket = sockets.open_socket(zmq.DEALER, routing_id=identity(name, os.getpid()))
    socket.connect(sockets.address(runtime, sockets.STAGES))
    return socket


class Child:
    """Its first heartbeat says that it is ready, so load everything before that."""

    def __init__(self) -> None:
        self.name = sys.argv[1]
        self.launch = LAUNCH.decode(sys.stdin.buffer.read())
        self.config = Config.model_validate_json(self.launch.config_json)
        self.runtime = paths.runtime_dir()
        self.private = self.runtime / sockets.PRIVATE
        self.stopping = False
        self.orphaned = False
        self.is_compiling = False
        self._heartbeat = int(sys.argv[2])
        self._beat_ns: int | None = None
        self._troubles: dict[str, str] = {}
        signal.signal(signal.SIGTERM, self._stop)

    @cached_property
    def socket(self) -> sockets.Socket:
        """The socket to the supervisor."""
        return connect_to_supervisor(self.runtime, self.name)

    def beat(self) -> bool:
        """Show the parent that we are alive, if that is due, and tell whether it was."""
        now_ns = time.monotonic_ns()
        if self._beat_ns is None:
            gc.freeze()  # or each full collection would walk through all that was imported
        elif now_ns - self._beat_ns < BEAT_MS * NS_PER_MS:
            return False
        self._beat_ns = now_ns
        try:
            os.write(self._heartbeat, b".")
        except OSError as error:
            self.orphaned = isinstance(error, BrokenPipeError)
        return True

    def check_in(self) -> None:
        """Beat, and remind the supervisor of us and our troubles, since it may be a new one."""
        if self.beat():
            troubles = (Trouble(*trouble) for trouble in self._troubles.items())
            self.send(Ready(self.is_compiling), *troubles)

    def send(self, *messages: ToSupervisor) -> None:
        """Send messages to the supervisor as one."""
        sockets.send(self.socket, [TO_SUPERVISOR.encode(message) for message in messages])

    def set_trouble(self, name: str, text: str | None) -> None:
        """Raise an alarm, or clear it with no text. Call it from the main thread only."""
        if text is not None:
            self._troubles[name] = text
        elif self._troubles.pop(name, None) is not None:
            self.send(Trouble(name, None))

    def batches[M](self, codec: Codec[M]) -> Iterator[list[M]]:
        """Yield the supervisor's batches until SIGTERM, and empty ones while there are none.

        It sends the next only once we ask for it, so none piles up.
        """
        while not self.stopping:
            self.check_in()
            if self.socket.poll(BEAT_MS):
                for parts in sockets.receive(self.socket, limit=1):
                    yield [codec.decode(part) for part in parts]
                    self.send(Taken())
            else:
                yield []

    def _stop(self, *_: object) -> None:
        self.stopping = True
