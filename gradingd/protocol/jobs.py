"""The private messages between the supervisor and the workers: a job in, a result out."""

from dataclasses import dataclass
from enum import StrEnum

from gradingd.inspection import Inspection
from gradingd.look import Look
from gradingd.protocol.events import Handle
from gradingd.protocol.machine import Frame


class Stage(StrEnum):
    """The kinds of worker, in the order in which a fruit meets them."""

    CAMERA = "camera"
    DSP = "dsp"
    NEURO = "neuro"


@dataclass(frozen=True, slots=True)
class ExtractJob:
    """Cut the views out of a frame."""

    key: int
    frame: Frame
    pixels: Handle | str  # in one of our rings, or in the machine's frame file of this name
    chamber_json: str  # as text, so that a camera checks each calibration only once


@dataclass(frozen=True, slots=True)
class StepJob:
    """Take the next step of the cascade."""

    key: int
    model_hash: str
    views: Handle
    inspection: Inspection


@dataclass(frozen=True, slots=True)
class Result:
    """What a job found. There is no inspection if its pixels had been overwritten."""

    key: int
    inspection: Inspection | None
    views: Handle | None = None  # from the camera
    pixels: Handle | None = None  # from the camera, while streams are being recorded
    look: Look | None = None  # from the camera


@dataclass(frozen=True, slots=True)
class Spooled:
    """A frame came over the socket and waits in a ring. It has no pixels if they did not fit it."""

    frame: Frame
    pixels: Handle | None


@dataclass(frozen=True, slots=True)
class Dropped:
    """Something came over the socket that was not a frame."""

    text: str


Job = ExtractJob | StepJob
