"""The public messages between a machine and the grader. docs/protocol.md tells their order.

Times are integer nanoseconds on this host's monotonic clock.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import Field

from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Chamber
from gradingd.config.service import LineNumber, LotName
from gradingd.fruit import Reason, ValveOutcome, Verdict
from gradingd.protocol.codec import Codec, MalformedError

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 16
MAX_FRAME_BYTES = MAX_FRAME_SIDE_PX * MAX_FRAME_SIDE_PX * 3
NO_FRAME_FILE = "The frame file that the Hello names is missing. Create it, and say Hello again."

# Small enough for SQLite, and for sums of them to stay so.
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Side = Annotated[int, Field(ge=1, le=MAX_FRAME_SIDE_PX)]
Scale = Annotated[float, Field(ge=1e-4, le=1e4)]


@dataclass(frozen=True, slots=True)
class Hello:
    """Opens a connection, and claims lines for it."""

    lines: Annotated[tuple[LineNumber, ...], Field(min_length=1)] = (1,)
    version: int = VERSION
    chamber: Chamber | None = None  # None: each line's calibration comes from the config
    lot: LotName | None = None  # None: the lines stay in their lots
    reports_valves: bool = False  # whether a ValveReport follows every accepted command
    frame_file: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None = None
    from_files: bool = False  # frames that name a source are files, which may well be copies


@dataclass(frozen=True, slots=True)
class Trigger:
    """A fruit was at the camera. Its number rises by one from fruit to fruit, and may wrap."""

    line: LineNumber
    fruit: Count
    at_ns: Count


@dataclass(frozen=True, slots=True)
class BeltReport:
    """A reading of the belt's encoder. Until the first, the belt runs at the configured speed."""

    line: LineNumber
    at_ns: Count
    position_m: Annotated[float, Field(ge=-1e10, le=1e10)]
    speed_m_s: Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True, slots=True)
class Image:
    """The shape of one RGB image of 8 bits a channel, stored row by row."""

    width: Side
    height: Side
    source_px_per_px: Scale = 1.0


@dataclass(frozen=True, slots=True)
class Frame:
    """Describes a fruit's pixels, which follow it on the socket or lie in the frame file."""

    connection: Count
    line: LineNumber
    fruit: Count
    images: Annotated[tuple[Image, ...], Field(min_length=1, max_length=6)]
    layout: Literal["mirrors", "photos"] = "mirrors"
    mm_per_px: Scale | None = None  # of photos' source pixels
    source: Annotated[str, Field(max_length=4096)] | None = None  # only copied to the decision
    offset: Count | None = None  # where the pixels start in the frame file

    @property
    def size_bytes(self) -> int:
        """The length of all its images, one after the other."""
        return sum(image.width * image.height * 3 for image in self.images)


@dataclass(frozen=True, slots=True)
class ValveAck:
    """Answers the command with this fire time. A command that came too late is not accepted."""

    line: LineNumber
    fruit: Count
    fire_ns: Count
    accepted: bool = True


@dataclass(frozen=True, slots=True)
class ValveReport:
    """What the valve's sensors saw of one pulse."""

    line: LineNumber
    fruit: Count
    lane: Annotated[int, Field(ge=1, le=1000)]
    delay_ns: Count | None  # from the fire time to the first air; None if it never opened
    closed: bool = True  # False if it is stuck open
    pressure_bar: Annotated[float, Field(ge=0, le=1000)] | None = None


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """Sent both ways twice a second, so that each side learns when the other has gone."""


@dataclass(frozen=True, slots=True)
class Goodbye:
    """Ends a connection from either side, or refuses a Hello."""

    reason: Annotated[str, Field(max_length=1000)] = ""


@dataclass(frozen=True, slots=True)
class Welcome:
    """Accepts a Hello."""

    connection: int
    version: int = VERSION


@dataclass(frozen=True, slots=True)
class Stranger:
    """Answers a machine that is not connected, as after a restart. It should say Hello again."""


@dataclass(frozen=True, slots=True)
class ValveCommand:
    """Switch a lane's valve on at a time, for a time. It replaces any earlier one for the fruit."""

    line: int
    fruit: int
    lane: int
    fire_ns: int
    length_ns: int


@dataclass(frozen=True, slots=True)
class CancelValve:
    """Forget a fruit's command."""

    line: int
    fruit: int


@dataclass(frozen=True, slots=True)
class StopFeeding:
    """Put no more fruit on this line. Keep its belt and valves running."""

    line: int
    reason: str


@dataclass(frozen=True, slots=True)
class Decided:
    """The grader has finished with a fruit, and with its part of the frame file."""

    line: int
    fruit: int
    lane: int
    grade: str | None
    reason: Reason
    valve: ValveOutcome
    graded_after_ns: int | None  # from the trigger until the grade was known

    @classmethod
    def of(
        cls, line: int, fruit: int, verdict: Verdict, valve: ValveOutcome, after_ns: int | None
    ) -> Self:
        """Return what a machine is told of a verdict."""
        return cls(line, fruit, verdict.lane, verdict.grade, verdict.reason, valve, after_ns)


LineMessage = Trigger | BeltReport | Frame | ValveAck | ValveReport
FromMachine = Hello | LineMessage | Heartbeat | Goodbye
ToMachine = (
    Welcome | Stranger | ValveCommand | CancelValve | StopFeeding | Decided | Heartbeat | Goodbye
)

FROM_MACHINE: Codec[FromMachine] = Codec(*get_args(FromMachine))
TO_MACHINE: Codec[ToMachine] = Codec(*get_args(ToMachine))


def read_message(packed: memoryview) -> FromMachine:
    """Return a machine's message, or raise MalformedError."""
    if len(packed) > MAX_MESSAGE_BYTES:
        raise MalformedError(f"a message of {len(packed)} bytes; the limit is {MAX_MESSAGE_BYTES}.")
    return FROM_MACHINE.decode(packed)
