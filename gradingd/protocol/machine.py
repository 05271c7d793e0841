"""The public messages between a machine and the grader. docs/protocol.md tells their order.

Times are integer nanoseconds on this host's monotonic clock.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import Field

from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Chamber
from gradingd.config.machine import Encoder
from gradingd.config.rollers import MAX_CUPS, RollerRig
from gradingd.config.service import LineNumber, LotName
from gradingd.fruit import Reason, ValveOutcome, Verdict
from gradingd.protocol.codec import Codec, MalformedError

VERSION = 2  # the latest
MAX_IMAGES = 32
MAX_MESSAGE_BYTES = 1 << 16
MAX_FRAME_BYTES = MAX_FRAME_SIDE_PX * MAX_FRAME_SIDE_PX * 3
NO_FRAME_FILE = "The frame file that the Hello names is missing. Create it, and say Hello again."

# Small enough for SQLite, and for sums of them to stay so.
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Side = Annotated[int, Field(ge=1, le=MAX_FRAME_SIDE_PX)]
Scale = Annotated[float, Field(ge=1e-4, le=1e4)]
Lane = Annotated[int, Field(ge=1, le=1000)]
Speed = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True, slots=True)
class Hello:
    """Opens a connection, and claims lines for it."""

    lines: Annotated[tuple[LineNumber, ...], Field(min_length=1)] = (1,)
    version: int = 1
    chamber: Chamber | None = None  # None: each line's calibration comes from the config
    lot: LotName | None = None  # None: the lines stay in their lots
    reports_valves: bool = False  # whether a ValveReport follows every accepted command
    frame_file: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None = None
    from_files: bool = False  # frames that name a source are files, which may well be copies
    # Version 2
    encoder: Encoder | None = None  # with one, places are counts, and commands are by position
    frames: Literal["fruit", "camera"] = "fruit"  # whether it sends Frame or CameraFrame
    rig: RollerRig | None = None  # None: each camera's calibration comes from the config
    mm_per_px: Scale | None = None  # of a camera with no encoder
    weighs: bool = False  # whether a Weight follows every trigger
    ejects: bool = True  # False: fruit is only graded and counted
    transit_ms: Annotated[float, Field(ge=0, le=1000)] = 1.0  # for a command to reach its valve


@dataclass(frozen=True, slots=True)
class Trigger:
    """A fruit or a carrier was at the camera. Numbers rise by one, and may wrap."""

    line: LineNumber
    fruit: Count
    at_ns: Count
    count: Count | None = None  # the encoder's, at that moment
    cup: Annotated[int, Field(ge=0, lt=MAX_CUPS)] | None = None  # carriers since the index pulse


@dataclass(frozen=True, slots=True)
class BeltReport:
    """A reading of the belt's encoder. Until the first, the belt runs at the configured speed."""

    line: LineNumber
    at_ns: Count
    position_m: Annotated[float, Field(ge=-1e10, le=1e10)]
    speed_m_s: Speed


@dataclass(frozen=True, slots=True)
class EncoderReport:
    """Takes the place of BeltReport where the Hello declares an encoder."""

    line: LineNumber
    at_ns: Count
    count: Count
    speed_m_s: Speed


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
    images: Annotated[tuple[Image, ...], Field(min_length=1, max_length=MAX_IMAGES)]
    layout: Literal["mirrors", "photos"] = "mirrors"
    mm_per_px: Scale | None = None  # of photos' source pixels
    source: Annotated[str, Field(max_length=4096)] | None = None  # only copied to the decision
    offset: Count | None = None  # where the pixels start in the frame file

    @property
    def size_bytes(self) -> int:
        """The length of all its images, one after the other."""
        return sum(image.width * image.height * 3 for image in self.images)


@dataclass(frozen=True, slots=True)
class CameraFrame:
    """Describes one frame of a camera that many fruit pass. Its pixels travel as a Frame's do."""

    connection: Count
    line: LineNumber  # the first of the camera's lines, which names it
    number: Count  # it rises by one with every exposure, lost or not, and may wrap
    at_ns: Count
    image: Image
    count: Count | None = None  # the encoder's, at the exposure
    offset: Count | None = None  # where the pixels start in the frame file

    @property
    def size_bytes(self) -> int:
        """The length of its image."""
        return self.image.width * self.image.height * 3


@dataclass(frozen=True, slots=True)
class EndOfFrames:
    """A camera has sent its last frame, so the fruit that is still in view is finished."""

    line: LineNumber


@dataclass(frozen=True, slots=True)
class Weight:
    """What the load cell read for one carrier, full or empty, with its cup."""

    line: LineNumber
    fruit: Count
    gross_g: Annotated[float, Field(ge=-1e6, le=1e6)]


@dataclass(frozen=True, slots=True)
class FullOutlets:
    """All the lanes of a line that can take no fruit, until the next such message."""

    line: LineNumber
    lanes: Annotated[tuple[Lane, ...], Field(max_length=1000)] = ()


@dataclass(frozen=True, slots=True)
class EjectAck:
    """Answers the command with this count, once it is queued. A count that has passed is not."""

    line: LineNumber
    fruit: Count
    count: Count
    accepted: bool = True


@dataclass(frozen=True, slots=True)
class Fired:
    """What became of an accepted command by position."""

    line: LineNumber
    fruit: Count
    lane: Lane
    count: Count | None  # at which the output was switched on; None if it never was
    stuck: bool = False  # a sensor saw that the cup did not tip


@dataclass(frozen=True, slots=True)
class Voided:
    """By this time the machine had forgotten its commands, and its counters may start anew."""

    line: LineNumber
    at_ns: Count


@dataclass(frozen=True, slots=True)
class MachineFault:
    """Raises an alarm of the machine's own, and stops the feed. With no text, it clears it."""

    line: LineNumber
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
    text: Annotated[str, Field(max_length=1000)] = ""  # what is wrong, and then what to do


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
    lane: Lane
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
    version: int = 1  # as in the Hello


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
class Eject:
    """Switch a lane's output on at an encoder count, for a time. It replaces any earlier one."""

    line: int
    fruit: int
    lane: int
    count: int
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


@dataclass(frozen=True, slots=True)
class Empty:
    """A carrier held no fruit. This takes the place of its Decided."""

    line: int
    fruit: int


@dataclass(frozen=True, slots=True)
class Released:
    """The grader has finished with a camera's frame, and with its part of the frame file."""

    line: int
    number: int


@dataclass(frozen=True, slots=True)
class Drained:
    """Answers EndOfFrames, once all the fruit of that camera is decided."""

    line: int


Version2 = EndOfFrames | (
    EncoderReport | CameraFrame | Weight | FullOutlets | EjectAck | Fired | Voided | MachineFault
)
LineMessage = Trigger | BeltReport | Frame | ValveAck | ValveReport | Version2
FromMachine = Hello | LineMessage | Heartbeat | Goodbye
Command = ValveCommand | Eject | CancelValve | StopFeeding
ToMachine = (
    Welcome | Stranger | Command | Decided | Empty | Released | Drained | Heartbeat | Goodbye
)

FROM_MACHINE: Codec[FromMachine] = Codec(*get_args(FromMachine))
TO_MACHINE: Codec[ToMachine] = Codec(*get_args(ToMachine))


def read_message(packed: memoryview) -> FromMachine:
    """Return a machine's message, or raise MalformedError."""
    if len(packed) > MAX_MESSAGE_BYTES:
        raise MalformedError(f"a message of {len(packed)} bytes; the limit is {MAX_MESSAGE_BYTES}.")
    return FROM_MACHINE.decode(packed)
