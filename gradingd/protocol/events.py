"""What the supervisor tells the recorder, and the status that it shows to everyone else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, get_args

from gradingd.config.chamber import Chamber
from gradingd.config.machine import Encoder
from gradingd.config.rollers import RollerRig
from gradingd.fruit import Decision, FruitId, TaughtGrades
from gradingd.protocol.codec import Codec
from gradingd.protocol.machine import BeltReport, CameraFrame, Frame

Level = Literal["info", "warning", "error"]
Value = str | int | float | bool | None | dict[str, int]
DropCause = Literal[
    "lost_frame",
    "malformed",
    "no_hello",
    "no_trigger",
    "recorder_behind",
    "refused",
    "repeat",
    "spare_frame",
    "wrong_line",
]

UNKNOWN_LANE = "unknown"  # of fruit whose valve failed or never answered


class Handle(NamedTuple):
    """Bytes in a shared ring, until newer ones overwrite them."""

    ring: str
    position: int
    size: int


@dataclass(frozen=True, slots=True)
class Graded:
    """One fruit's decision. Those of one line and connection come in the order of the triggers."""

    decision: Decision
    trigger_ns: int
    views: Handle | None = None


@dataclass(frozen=True, slots=True)
class Provisional:
    """What to record of a fruit in flight if the supervisor dies before its decision.

    One comes at the trigger, and another ahead of each valve command and each cancellation.
    """

    graded: Graded


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """Takes back the Provisional of a carrier that is empty."""

    fruit: FruitId


@dataclass(frozen=True, slots=True)
class Rules:
    """A model and a recipe. The recorder hears of them before any decision that names them."""

    model_hash: str
    taught: TaughtGrades | None
    recipe_hash: str
    recipe_text: str
    default_lane: int
    model_name: str | None = None
    recipe_name: str | None = None


@dataclass(frozen=True, slots=True)
class Captured:
    """The very pixels that the camera graded. Only sent while streams are being recorded."""

    fruit: FruitId
    lot: str | None
    trigger_ns: int
    frame: Frame
    chamber: Chamber
    pixels: Handle


@dataclass(frozen=True, slots=True)
class BeltRead:
    """A machine's reading of its belt. Only sent while streams are being recorded."""

    connection: int
    report: BeltReport


@dataclass(frozen=True, slots=True)
class Filmed:
    """A frame that was followed, and all that a stream of its camera starts with.

    Only sent while streams are being recorded.
    """

    frame: CameraFrame
    pixels: Handle
    lot: str | None
    lines: tuple[int, ...]
    rig: RollerRig
    encoder: Encoder | None
    weighs: bool
    mm_per_px: float | None


@dataclass(frozen=True, slots=True)
class Signalled:
    """What came with the frames of the camera over this first line. Only sent with them."""

    connection: int
    camera: int
    packed: bytes  # as on the wire, since its fields alone do not tell its type


@dataclass(frozen=True, slots=True)
class Gap:
    """Fruit that has no decision on record. Numbers are None where they are not known."""

    at_ns: int
    reason: str
    count: int
    line: int | None = None
    lot: str | None = None
    first: int | None = None
    last: int | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """Any other line of the log, such as "ready", "alarm", "lot" or "summary"."""

    at_ns: int
    event: str
    level: Level = "info"
    fields: dict[str, Value] = field(default_factory=dict)


Event = Graded | Rules | Captured | BeltRead | Filmed | Signalled | Gap | Notice
EVENTS: Codec[Event] = Codec(*get_args(Event))


class Health(StrEnum):
    """The service or a line in one word."""

    STARTING = "starting"
    HEALTHY = "healthy"  # fruit is sorted as the recipe says
    IDLE = "idle"  # only of a line: nothing is wrong, but no machine has it
    FAULTY = "faulty"
    STOPPING = "stopping"


class Ending(StrEnum):
    """What clears an alarm."""

    QUIET = "quiet"  # ten seconds without its cause
    CAUSE = "cause"  # the end of its cause, and nothing else
    PERSON = "person"  # proof that all is well again, or `gradingd status --acknowledge`


@dataclass(frozen=True, slots=True)
class Alarm:
    """A fault that has not cleared yet."""

    name: str
    line: int | None
    text: str  # one sentence on what is wrong now, and then what to do
    since_ns: int
    ending: Ending = Ending.CAUSE

    @property
    def fault(self) -> str:
        """What is wrong."""
        return self.text.removesuffix(self.remedy).rstrip()

    @property
    def remedy(self) -> str:
        """What to do."""
        return self.text.partition(". ")[2]

    @property
    def is_advice(self) -> bool:
        """Whether it may only describe the fruit, while the grader works as it should."""
        return self.name in ("feed", "bad_run")


@dataclass(frozen=True, slots=True)
class StageStatus:
    """One process."""

    name: str
    pid: int | None
    up: bool
    restarts: int


@dataclass(frozen=True, slots=True)
class LineStatus:
    """One line. Rate and slack cover the last five seconds."""

    line: int
    connected: bool
    lot: str | None
    model_hash: str
    recipe_hash: str
    fruit_per_s: float
    in_flight: int
    least_slack_ms: float | None
    mean_slack_ms: float | None
    belt_m_s: float | None
    grades: tuple[str, ...] = ()  # the recipe's, best first
    sizes: tuple[str, ...] = ()  # the recipe's, smallest first


@dataclass(slots=True)
class Totals:
    """Counts since the service started. msgpack keys are text, so lane numbers are too."""

    fruit: int = 0
    grades: dict[str, int] = field(default_factory=dict)  # fruit with no grade is not among them
    lanes: dict[str, int] = field(default_factory=dict)  # where it really went, or UNKNOWN_LANE
    reasons: dict[str, int] = field(default_factory=dict)
    valves: dict[str, int] = field(default_factory=dict)
    shed: dict[str, int] = field(default_factory=dict)  # dropped messages, by cause


@dataclass(frozen=True, slots=True)
class Status:
    """The whole service at one moment."""

    at_ns: int
    uptime_s: float
    stages: tuple[StageStatus, ...]
    lines: tuple[LineStatus, ...]
    totals: Totals
    alarms: tuple[Alarm, ...]
    latest: tuple[Graded, ...]  # the last twelve, newest first
    lane_names: tuple[str, ...] = ()  # from lane 1 to the default lane; "" where it has none
    stopping: bool = False
    recirculates: bool = False  # whether the default lane's fruit goes round

    @property
    def health(self) -> Health:
        """The one definition of health, for the whole service."""
        return self._health(self.alarms)

    @property
    def healthy(self) -> bool:
        """Whether every stage is up and no alarm stands, other than advice."""
        return self.health is Health.HEALTHY

    def health_of(self, line: LineStatus) -> Health:
        """Return the health of one line, which the alarms of other lines do not touch."""
        health = self._health([alarm for alarm in self.alarms if alarm.line in (None, line.line)])
        return Health.IDLE if health is Health.HEALTHY and not line.connected else health

    def _health(self, alarms: Sequence[Alarm]) -> Health:
        down = [stage for stage in self.stages if not stage.up]
        if any(stage.restarts for stage in down) or not all(alarm.is_advice for alarm in alarms):
            return Health.FAULTY
        if self.stopping:
            return Health.STOPPING
        return Health.STARTING if down or not self.stages else Health.HEALTHY


STATUS: Codec[Status] = Codec(Status)
