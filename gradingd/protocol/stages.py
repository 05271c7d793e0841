"""The private messages that keep the service's processes together."""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from gradingd.protocol.codec import Codec
from gradingd.protocol.events import Alarm, Notice, Rules, StageStatus, Status, Totals
from gradingd.protocol.jobs import Dropped, Job, Result, Spooled


@dataclass(frozen=True, slots=True)
class Ready:
    """Sent again and again, so that a restarted supervisor learns who is there."""

    is_compiling: bool = False  # a camera, on a first start, cannot yet take fruit that turns


@dataclass(frozen=True, slots=True)
class Taken:
    """The monitor has dealt with its batch, and can have the next."""


@dataclass(frozen=True, slots=True)
class Trouble:
    """Raises the alarm of this name, or clears it if there is no text."""

    name: str
    text: str | None
    waits: bool = False  # for a person: it outlives its sender, who tells it only once


@dataclass(frozen=True, slots=True)
class Acknowledge:
    """Clears the alarms that wait for a person. An operator sends it through the parent."""


@dataclass(frozen=True, slots=True)
class LineSetup:
    """The lot of a line, and the rules for its next fruit."""

    line: int
    lot: str | None
    rules: int  # an index into Setup.rules


@dataclass(frozen=True, slots=True)
class Setup:
    """What the parent has read from disk. A line with no entry has no lot, and the first rules."""

    rules: tuple[Rules, ...]
    lines: tuple[LineSetup, ...] = ()


@dataclass(frozen=True, slots=True)
class LotStarted:
    """A lot begins on these lines: the parent tells the supervisor, or the other way round."""

    lines: tuple[int, ...]
    lot: str


@dataclass(frozen=True, slots=True)
class Stages:
    """The parent's view of its children. The supervisor trusts no process that is not up here."""

    stages: tuple[StageStatus, ...]


class Progress(NamedTuple):
    """A line that has a machine, and its last trigger, if any."""

    line: int
    number: int | None = None
    trigger_ns: int | None = None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """What the parent keeps for a supervisor's successor."""

    started_ns: int
    totals: Totals = field(default_factory=Totals)
    progress: tuple[Progress, ...] = ()
    alarms: tuple[Alarm, ...] = ()


@dataclass(frozen=True, slots=True)
class Launch:
    """What a process reads from its standard input when it starts."""

    config_json: str
    as_json: bool
    setup: Setup
    checkpoint: Checkpoint


FromChild = Ready | Result | Spooled | Dropped | Taken | Trouble
FromParent = Stages | Setup | LotStarted | Notice | Trouble | Acknowledge
ToSupervisor = FromChild | FromParent
ToParent = Status | LotStarted

LAUNCH: Codec[Launch] = Codec(Launch)
TO_SUPERVISOR: Codec[ToSupervisor] = Codec(*get_args(ToSupervisor))
TO_WORKER: Codec[Job] = Codec(*get_args(Job))
TO_PARENT: Codec[ToParent] = Codec(*get_args(ToParent))
