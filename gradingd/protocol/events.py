"""What the supervisor tells the recorder, and the status that it shows to everyone else."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from gradingd.config.chamber import Chamber
from gradingd.fruit import Decision, FruitId, TaughtGrades
from gradingd.protocol.codec import Codec
from gradingd.protocol.machine import BeltReport, Frame

Level = Literal["info", "warning", "error"]
Value = str | int | float | bool | None | dict[str, int]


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
class Rules:
    """A model and a recipe. The recorder hears of them before any decision that names them."""

    model_hash: str
    taught: TaughtGrades | None
    recipe_hash: str
    recipe_text: str
    default_lane: int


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


Event = Graded | Rules | Captured | BeltRead | Gap | Notice
EVENTS: Codec[Event] = Codec(*get_args(Event))


@dataclass(frozen=True, slots=True)
class Alarm:
    """A fault that has not cleared yet."""

    name: str
    line: int | None
    text: str
    since_ns: int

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


@dataclass(slots=True)
class Totals:
    """Counts since the service started. msgpack keys are text, so lane numbers are too."""

    fruit: int = 0
    grades: dict[str, int] = field(default_factory=dict)  # fruit with no grade is not among them
    lanes: dict[str, int] = field(default_factory=dict)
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

    @property
    def healthy(self) -> bool:
        """Whether every stage is up and no alarm stands, other than advice."""
        running = bool(self.stages) and all(stage.up for stage in self.stages)
        return running and all(alarm.is_advice for alarm in self.alarms)


STATUS: Codec[Status] = Codec(Status)
