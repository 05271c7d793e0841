"""The service's sockets. Messages that are ready together travel as the parts of one."""

import errno
import socket as unix
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import zmq

from gradingd.errors import InputError

MACHINE = "machine.sock"  # the supervisor's, for machines
FRAMES = "frames.sock"  # the first camera's, for pixels
CONTROL = "control.sock"  # the parent's, for `status` and `lot`
PRIVATE = "gradingd-own"  # the folder of the rings and the models in force, closed to operators
STAGES = f"{PRIVATE}/stages.sock"  # the supervisor's, for the other processes
FRAME_FILES = "frame-files"  # the folder in which machines keep their frame files

Socket = zmq.Socket[bytes]

_MAX_PATH_BYTES = 107
# Plain integers, because combining pyzmq's enums takes longer than sending a part.
_LAST = int(zmq.DONTWAIT)
_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)


def address(runtime: Path, name: str) -> str:
    """Return the ZeroMQ address of one of the service's sockets."""
    if len(bytes(runtime / STAGES)) > _MAX_PATH_BYTES:
        raise InputError(
            f"{runtime}: this path is too long for a socket. "
            "Set GRADINGD_RUNTIME_DIR to a shorter one."
        )
    return f"ipc://{runtime / name}"


def require_service(runtime: Path, patience_s: float = 0) -> None:
    """Raise InputError unless a service listens here. ZeroMQ itself would wait for one for ever."""
    give_up_s = time.monotonic() + patience_s
    while True:
        with unix.socket(unix.AF_UNIX) as probe:
            probe.setblocking(False)
            failure = probe.connect_ex(address(runtime, CONTROL).removeprefix("ipc://"))
        if failure in (0, errno.EAGAIN):  # a frozen service's queue of callers fills up
            return
        if failure == errno.EACCES:
            raise InputError(f"{runtime}: you may not use this service. Ask to join its group.")
        if time.monotonic() >= give_up_s:
            raise InputError(
                f"No service is running in {runtime}. Start one with gradingd run, or set "
                "GRADINGD_RUNTIME_DIR. To use a system service, you must be in its group."
            )
        time.sleep(0.1)


def listen(socket: Socket, runtime: Path, name: str) -> Socket:
    """Bind a socket so that the service's group may use it, and nobody else."""
    socket.bind(address(runtime, name))
    (runtime / name).chmod(0o660)
    return socket


def open_socket(kind: int, **options: int | bytes) -> Socket:
    """Return a socket that never holds up an exit."""
    socket: Socket = zmq.Context.instance().socket(kind)
    for name, value in {"linger": 0, **options}.items():
        setattr(socket, name, value)
    return socket


def send(socket: Socket, parts: Sequence[Any]) -> bool:
    """Send without waiting. Return False if the peer's queue is full or the peer has gone."""
    try:
        for part in parts[:-1]:
            socket.send(part, _MORE)
        socket.send(parts[-1], _LAST)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def receive(socket: Socket, limit: int = 256) -> Iterator[list[memoryview]]:
    """Yield the messages that are waiting, up to a limit so that no sender can hog the reader."""
    for _ in range(limit):
        try:
            part = socket.recv(_LAST, copy=False)
        except zmq.Again:
            return
        parts = [part.buffer]
        while part.more:
            part = socket.recv(_LAST, copy=False)
            parts.append(part.buffer)
        yield parts
