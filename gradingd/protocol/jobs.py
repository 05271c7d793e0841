"""The private messages between the supervisor and the workers: a job in, a result out."""

from dataclasses import dataclass
from enum import StrEnum

from gradingd.fruit import Box
from gradingd.inspection import Inspection
from gradingd.look import Look
from gradingd.protocol.events import Handle
from gradingd.protocol.machine import CameraFrame, Frame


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
class FollowJob:
    """Follow fruit into a camera's next frame. With none, move the chain on, or else finish."""

    key: int
    camera: int  # its first line
    track: int  # a worker starts anew when this changes
    rig_json: str | None  # None to follow fruit by its motion
    mm_per_px: float | None
    chain: float | None = None  # in pitches
    frame: CameraFrame | None = None
    pixels: Handle | str | None = None


@dataclass(frozen=True, slots=True)
class Sighting:
    """A carrier or a fruit that has left a camera's view."""

    line: int  # its place among the camera's lines
    carrier: int | None
    inspection: Inspection
    views: Handle | None = None
    look: Look | None = None
    box: Box | None = None  # both as in its Decision
    frames: tuple[int, ...] = ()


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
    sightings: tuple[Sighting, ...] | None = None  # from a FollowJob, unless its frame was lost


@dataclass(frozen=True, slots=True)
class Spooled:
    """A frame came over the socket and waits in a ring. It has no pixels if they did not fit it."""

    frame: Frame | CameraFrame
    pixels: Handle | None


@dataclass(frozen=True, slots=True)
class Dropped:
    """Something came over the socket that was not a frame."""

    text: str


Job = ExtractJob | FollowJob | StepJob
