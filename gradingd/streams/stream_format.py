"""Streams: lossless MCAP recordings of what a machine sent. docs/streams.md gives the format.

Each frame is compressed on its own, not in an MCAP chunk, so that any thread can do that work and
a cut-off file loses at most its last fruit.
"""

import zlib
from dataclasses import dataclass
from typing import Annotated, get_args

from pydantic import Field, TypeAdapter

from gradingd.capture.images import Truth
from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Chamber
from gradingd.config.machine import Encoder
from gradingd.config.rollers import RollerRig
from gradingd.config.service import LineNumber
from gradingd.protocol.codec import Codec
from gradingd.protocol.machine import (
    MAX_FRAME_BYTES,
    BeltReport,
    CameraFrame,
    EncoderReport,
    Frame,
    FullOutlets,
    Trigger,
    Voided,
    Weight,
)

FORMAT_VERSION = 2  # the latest; a stream of six mirror views needs only the first
MAX_RECORD_BYTES = MAX_FRAME_BYTES + (1 << 20)

PROFILE = "gradingd-stream/"
_CHECKED_BYTES = 1 << 16  # anything longer ends in zstd data, which has a checksum of its own

Corner = Annotated[int, Field(ge=0, le=MAX_FRAME_SIDE_PX)]
Lines = Annotated[tuple[LineNumber, ...], Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class Calibration:
    """A stream's first message: its lines, and the chamber of each."""

    lines: Annotated[tuple[tuple[LineNumber, Chamber], ...], Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class CameraCalibration:
    """The first message of a stream of camera frames: what the machine's Hello declared."""

    rigs: Annotated[tuple[tuple[Lines, RollerRig], ...], Field(min_length=1)]
    encoder: Encoder | None = None  # None: the fruit is followed by its motion
    weighs: bool = False
    mm_per_px: float | None = None  # of a camera with no encoder


@dataclass(frozen=True, slots=True)
class LabelPatch:
    """What each pixel of a fruit shows in one frame: a grey PNG of Labels, and its corner there."""

    frame: int
    left: Corner
    top: Corner
    png: bytes


@dataclass(frozen=True, slots=True)
class CarrierTruth:
    """What a simulated carrier really holds. An empty one needs none."""

    line: LineNumber
    fruit: int
    held: tuple[Truth, ...]
    seen_grade: str | None = None  # of a single fruit, by the peel that came into view
    turns: bool = True  # False if it stalled
    labels: tuple[LabelPatch, ...] = ()  # for each frame that shows it


@dataclass(frozen=True, slots=True)
class PackedCameraFrame:
    """A camera's frame whose pixels are compressed."""

    frame: CameraFrame
    zstd: bytes


@dataclass(frozen=True, slots=True)
class PackedFrame:
    """A frame whose pixels are compressed."""

    frame: Frame
    zstd: bytes


# The trigger channel's metadata holds a copy of it, which outlives a trimmed time range.
CALIBRATION_KEY = "calibration"
CALIBRATION_JSON = TypeAdapter[Calibration | CameraCalibration](Calibration | CameraCalibration)

Signal = EncoderReport | Trigger | Weight | FullOutlets | Voided
FruitMessage = Calibration | BeltReport | Truth | Trigger | PackedFrame
CameraMessage = CameraCalibration | CarrierTruth | Signal | PackedCameraFrame
Message = FruitMessage | CameraMessage
CODEC: Codec[Message] = Codec(*get_args(Message))
TOPICS = {
    Calibration: "/calibration",
    BeltReport: "/belt",
    Truth: "/truth",
    Trigger: "/trigger",
    PackedFrame: "/frame",
    CameraCalibration: "/calibration",
    EncoderReport: "/belt",
    CarrierTruth: "/truth",
    PackedCameraFrame: "/frame",
    Weight: "/weight",
    FullOutlets: "/outlets",
    Voided: "/voided",
}


def checksum_of(packed: bytes) -> int:
    """Return what a message's `sequence` holds."""
    return zlib.crc32(memoryview(packed)[:_CHECKED_BYTES])
