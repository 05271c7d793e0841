"""What every back end gives."""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

import numpy as np

from gradingd.capture.images import Pixels
from gradingd.config.attach import Camera


class CameraLostError(Exception):
    """A camera cannot be reached. Its text gives the library's cause."""


class Frame(NamedTuple):
    """One picture, in RGB of 8 bits."""

    pixels: Pixels
    number: int  # the camera's own, which may wrap
    camera_ns: int | None  # when it was taken, if the camera has a clock
    arrived_ns: int


BROKEN = Frame(np.empty((0, 0, 3), np.uint8), 0, None, 0)  # nothing of it can be trusted


class Device(Protocol):
    """A camera that is set up and taking pictures. Any call may raise CameraLostError."""

    def trigger(self) -> None:
        """Take a picture now."""

    def grab(self, timeout_s: float) -> Frame | None:
        """Return the next frame, BROKEN, or None if none came. A file ends in EOFError."""

    def close(self) -> None:
        """Let the camera go. It never fails."""


class Driver(Protocol):
    """A back end's module."""

    def open_camera(self, settings: Camera, triggered: bool) -> Device:
        """Raise CameraLostError if it is absent, and InputError if it refuses a setting."""

    def list_cameras(self) -> list[str]:
        """Describe each camera that answers. This broadcasts on every network."""


def load_driver(name: str) -> Driver:
    """Import a back end, or raise InputError with the command that installs it."""
    return cast(Driver, import_module(f"gradingd.drivers.cameras.{name}"))
