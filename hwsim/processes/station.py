"""What the machine's processes share: their orders, their sockets and their messages.

impeller ── launches ──► chamber ── frames ──► sorter ◄──► the service
    ▲  └──── launches, belt reports ────────────►│
    └──────────────── start, stop ───────────────┘

Over rollers, the impeller process runs the chain, and a chamber process is a camera's.
"""

import gc
import os
import shutil
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import zmq
from pydantic import TypeAdapter

from gradingd.protocol import sockets
from gradingd.protocol.codec import Codec
from gradingd.protocol.machine import StopFeeding
from hwsim.conveyor import Coming
from hwsim.rig import Rig


@dataclass(frozen=True)
class Orders:
    """The first line of each process's standard input."""

    rig: Rig
    recipes: dict[int, tuple[str, int]]  # the text and the default lane for each line
    lot: str | None
    as_json: bool
    folder: Path  # of the sockets
    chambers: tuple[str, ...]  # the names of the chamber processes


@dataclass(frozen=True, slots=True)
class Ready:
    """A process has loaded all that it needs."""


@dataclass(frozen=True, slots=True)
class Start:
    """The moment from which a scenario's times count."""

    at_ns: int


@dataclass(frozen=True, slots=True)
class Exposed:
    """Goes before a frame's pixels."""

    line: int
    place: int


@dataclass(frozen=True, slots=True)
class FeedEnded:
    """No more launches will come."""


Message = Ready | Start | Coming | Exposed | StopFeeding | FeedEnded
MESSAGES: Codec[Message] = Codec(*get_args(Message))
ORDERS = TypeAdapter(Orders)


class Station:
    """Started as `python -m MODULE NAME`. It ends at once when its standard input closes."""

    def __init__(self) -> None:
        self.orders = ORDERS.validate_json(sys.stdin.buffer.readline())
        threading.Thread(target=self._end_with_parent, daemon=True).start()
        self._folder = os.open(self.orders.folder, os.O_PATH)
        self.inbox = sockets.open_socket(zmq.PULL)
        self.inbox.bind(self._address(sys.argv[1]))
        self._outboxes: dict[str, sockets.Socket] = {}
        gc.freeze()

    def send(self, name: str, message: Message, *buffers: memoryview) -> None:
        """Send to another process. It waits only if that one is a long way behind."""
        if name not in self._outboxes:
            self._outboxes[name] = sockets.open_socket(zmq.PUSH)
            self._outboxes[name].connect(self._address(name))
        self._outboxes[name].send_multipart([MESSAGES.encode(message), *buffers], copy=False)

    def wait(self) -> Message:
        """Return the next message."""
        return MESSAGES.decode(self.inbox.recv())

    def _address(self, name: str) -> str:
        # A socket's path ends at 107 characters, and that of the folder may be longer.
        return f"ipc:///proc/self/fd/{self._folder}/{name}"

    def _end_with_parent(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(self.orders.folder, ignore_errors=True)
        os._exit(0)
