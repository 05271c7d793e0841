"""The supervisor's socket for machines: who is connected, and what goes to whom."""

import os
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import zmq

from gradingd.config.service import MAX_LINE
from gradingd.control.scheduler import Scheduler
from gradingd.fruit import NS_PER_S
from gradingd.protocol import sockets
from gradingd.protocol.codec import MalformedError
from gradingd.protocol.machine import (
    NO_FRAME_FILE,
    TO_MACHINE,
    FromMachine,
    Goodbye,
    Heartbeat,
    Hello,
    Stranger,
    ToMachine,
    read_message,
)
from gradingd.protocol.stages import LotStarted

_HEARTBEAT_NS = NS_PER_S // 2
_SILENCE_NS = 3 * NS_PER_S  # after this, a machine is lost, and another may take its lines
# ZeroMQ cuts a peer off in silence at this size. Up to it, we can log what was wrong.
_CUT_OFF_BYTES = 4 << 20
_GONE = "has gone, or does not read"
_HEARTBEAT = TO_MACHINE.encode(Heartbeat())


@dataclass(slots=True)
class _Peer:
    identity: bytes
    heard_ns: int
    silent: bool = False


class Machines:
    """Passes machines' messages to the scheduler, and its replies back."""

    def __init__(self, runtime: Path, scheduler: Scheduler) -> None:
        socket = sockets.open_socket(zmq.ROUTER, router_mandatory=1, maxmsgsize=_CUT_OFF_BYTES)
        self.socket = sockets.listen(socket, runtime, sockets.MACHINE)
        self.lots_started: list[LotStarted] = []
        self._scheduler = scheduler
        self._frame_files = runtime / sockets.FRAME_FILES
        # Counted from the time of day, so that the ledger never sees the same one twice.
        self._numbers = count(time.time_ns() // 1000)
        self._connections: dict[bytes, int] = {}
        self._peers: dict[int, _Peer] = {}
        self._refused: dict[int, bytes] = {}
        self._replies: defaultdict[int, list[bytes]] = defaultdict(list)
        self._heartbeat_ns = 0
        self._compiling: set[str] = set()  # the workers that cannot yet take fruit that turns
        self._waiting: dict[bytes, Hello] = {}  # the machines that may bring such fruit

    def read(self) -> None:
        """Hand on what has come."""
        for sender, *parts in sockets.receive(self.socket, limit=64):
            identity, now_ns = bytes(sender), time.monotonic_ns()
            for part in parts:
                try:
                    message = read_message(part)
                except MalformedError as error:
                    self._scheduler.alarms.drop("malformed", f"From a machine: {error}", now_ns)
                else:
                    self._take(identity, message, now_ns)
            if (connection := self._connections.get(identity)) is not None:
                self._peers[connection].heard_ns = now_ns

    def note_compiling(self, worker: str, is_compiling: bool) -> None:
        """Welcome a video, a camera over rollers or files only once no worker is compiling."""
        if is_compiling:
            self._compiling.add(worker)
        else:
            self._compiling.discard(worker)
        while self._waiting and not self._compiling:
            identity = next(iter(self._waiting))
            self._greet(identity, self._waiting.pop(identity), time.monotonic_ns())

    def reply(self, connection: int, message: ToMachine) -> None:
        """Queue a message until `flush`."""
        self._replies[connection].append(TO_MACHINE.encode(message))

    def flush(self, now_ns: int) -> None:
        """Send what is queued, and notice the machines that have gone."""
        if now_ns >= self._heartbeat_ns:
            self._heartbeat_ns = now_ns + _HEARTBEAT_NS
            for connection, peer in self._peers.items():
                self._replies[connection].append(_HEARTBEAT)
                if peer.silent != (now_ns - peer.heard_ns > _SILENCE_NS):
                    peer.silent = not peer.silent
                    how = "has fallen silent" if peer.silent else None
                    self._scheduler.note_absence(connection, how, now_ns)
        for connection, parts in self._replies.items():
            if connection in self._peers:
                self._send(connection, parts, now_ns)
            elif identity := self._refused.pop(connection, None):
                sockets.send(self.socket, [identity, *parts])
        self._replies.clear()

    def close(self) -> None:
        """Say goodbye to every machine."""
        for peer in self._peers.values():
            sockets.send(
                self.socket, [peer.identity, TO_MACHINE.encode(Goodbye("It has stopped."))]
            )
        self.socket.close(linger=200)

    def _take(self, identity: bytes, message: FromMachine, now_ns: int) -> None:
        connection = self._connections.get(identity)
        if isinstance(message, Hello):
            if connection is not None:
                self._disconnect(connection, "said hello again", now_ns)
            may_turn = message.from_files or message.frames == "camera"
            if self._compiling and may_turn and len(self._waiting) < MAX_LINE:
                self._waiting[identity] = message
            else:
                self._waiting.pop(identity, None)
                self._greet(identity, message, now_ns)
        elif isinstance(message, Goodbye):
            self._waiting.pop(identity, None)
            if connection is not None:
                self._disconnect(connection, "said goodbye", now_ns)
        elif identity in self._waiting and isinstance(message, Heartbeat):
            return
        elif connection is None:
            sockets.send(self.socket, [identity, TO_MACHINE.encode(Stranger())])
            if not isinstance(message, Heartbeat):
                self._scheduler.alarms.drop("no_hello", "A message came before its Hello.", now_ns)
        elif not isinstance(message, Heartbeat):
            self._scheduler.handle(connection, message, now_ns)

    def _greet(self, identity: bytes, hello: Hello, now_ns: int) -> None:
        # A feeder that was killed and started again must not be refused for its old connection.
        for holder in {self._scheduler.holder(line) for line in hello.lines}:
            if holder is None:
                continue
            if now_ns - self._peers[holder].heard_ns > _SILENCE_NS:
                goodbye = Goodbye("This machine fell silent, and another took its line.")
                sockets.send(
                    self.socket, [self._peers[holder].identity, TO_MACHINE.encode(goodbye)]
                )
                self._disconnect(holder, "fell silent", now_ns)
            else:
                self._send(holder, [_HEARTBEAT], now_ns)
        connection = next(self._numbers)
        if hello.frame_file and not os.path.lexists(self._frame_files / hello.frame_file):
            self._scheduler.refuse(connection, NO_FRAME_FILE, now_ns)
        elif self._scheduler.connect(connection, hello, now_ns):
            self._connections[identity] = connection
            self._peers[connection] = _Peer(identity, now_ns)
            if hello.lot is not None:
                self.lots_started.append(LotStarted(hello.lines, hello.lot))
            return
        self._refused[connection] = identity

    def _send(self, connection: int, parts: list[bytes], now_ns: int) -> None:
        if not sockets.send(self.socket, [self._peers[connection].identity, *parts]):
            self._scheduler.note_absence(connection, _GONE, now_ns)
            self._disconnect(connection, _GONE, now_ns)

    def _disconnect(self, connection: int, reason: str, now_ns: int) -> None:
        del self._connections[self._peers.pop(connection).identity]
        self._scheduler.disconnect(connection, reason, now_ns)
