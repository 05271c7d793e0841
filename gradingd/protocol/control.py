"""What `gradingd status` and `gradingd lot` ask the running service."""

from dataclasses import dataclass
from typing import Annotated, get_args

import zmq
from pydantic import Field

from gradingd import paths
from gradingd.config.service import LineNumber, LotName
from gradingd.errors import InputError
from gradingd.protocol import sockets
from gradingd.protocol.codec import Codec
from gradingd.protocol.events import Status
from gradingd.protocol.stages import Acknowledge

MAX_UPLOAD_BYTES = 16 << 20

_STATUS_MS = 5_000
_LOT_MS = 60_000  # a new model is tried out first


@dataclass(frozen=True, slots=True)
class AskStatus:
    """Answered by a Status."""


@dataclass(frozen=True, slots=True)
class Upload:
    """A file travels whole, since the service may not be able to read an operator's folders."""

    name: str
    content: bytes


@dataclass(frozen=True, slots=True)
class StartLot:
    """Answered by a Started. A model or recipe stays with the line until it is changed or reset."""

    lot: LotName
    lines: Annotated[tuple[LineNumber, ...], Field(min_length=1)]
    model: Upload | None = None
    recipe: Upload | None = None
    reset: bool = False


@dataclass(frozen=True, slots=True)
class Started:
    """The lot has begun. Each line comes with the hashes of its model and its recipe."""

    lines: tuple[tuple[int, str, str], ...]


@dataclass(frozen=True, slots=True)
class Refused:
    """Nothing was changed."""

    reason: str


Request = AskStatus | Acknowledge | StartLot
Answer = Status | Started | Refused

REQUESTS: Codec[Request] = Codec(*get_args(Request))
ANSWERS: Codec[Answer] = Codec(*get_args(Answer))


def ask(request: Request) -> Status | Started:
    """Return the service's answer, or raise InputError."""
    runtime = paths.runtime_dir()
    sockets.require_service(runtime)
    with sockets.open_socket(zmq.DEALER) as socket:
        socket.connect(sockets.address(runtime, sockets.CONTROL))
        socket.send(REQUESTS.encode(request))
        if not socket.poll(_LOT_MS if isinstance(request, StartLot) else _STATUS_MS):
            raise InputError(f"The service in {runtime} does not answer. Restart it.")
        answer = ANSWERS.decode(socket.recv())
    if isinstance(answer, Refused):
        raise InputError(answer.reason)
    return answer
