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
from gradingd.protocol.events import Rules, Status
from gradingd.protocol.stages import Acknowledge

MAX_UPLOAD_BYTES = 16 << 20

_SILENCE_MS = 5_000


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
    """Answered by a Started, and until then by a Status each second, while a model is on trial.

    A model or recipe stays with the line until it is changed or reset.
    """

    lot: LotName
    lines: Annotated[tuple[LineNumber, ...], Field(min_length=1)]
    model: Upload | None = None
    recipe: Upload | None = None
    reset: bool = False


@dataclass(frozen=True, slots=True)
class Started:
    """The lot has begun. Each line comes with its model and its recipe."""

    lines: tuple[tuple[int, Rules], ...]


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
        while socket.poll(_SILENCE_MS):
            answer = ANSWERS.decode(socket.recv())
            if isinstance(answer, Refused):
                raise InputError(answer.reason)
            if isinstance(answer, Started) or not isinstance(request, StartLot):
                return answer
    doubt = " The lot may start if it wakes." if isinstance(request, StartLot) else ""
    raise InputError(f"The service in {runtime} does not answer. Restart it.{doubt}")
