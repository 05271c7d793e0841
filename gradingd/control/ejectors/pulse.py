"""What jets and cups have in common.

A fruit's `position_m` is the belt's position when the fruit was at the camera, so it is at an
ejector when the belt has moved on by that one's distance. Every time is None while the belt stands.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gradingd.control.sensors.belt import BeltMotion
from gradingd.fruit import Measurements

LONGEST_FRUIT_M = 0.4  # beyond any citrus, whatever was measured


class Pulse(NamedTuple):
    """An ejector is switched on at `fire_ns`, and acts after its delay."""

    send_ns: int  # when a command by time should leave, and one by position at the latest
    fire_ns: int
    length_ns: int


class Sweep(NamedTuple):
    """The stretch of belt that a pulse might act on, in terms of fruit's `position_m`."""

    first_m: float
    last_m: float
    length_m: Callable[[Measurements], float]  # along which a fruit is open to it

    def touches(self, position_m: float, measurements: Measurements) -> bool:
        """Tell whether a fruit reaches into it."""
        half_m = self.length_m(measurements) / 2
        return self.first_m - half_m < position_m < self.last_m + half_m


class Ejector(Protocol):
    """The jet or the cups of one lane."""

    distance_m: float
    reach_m: float  # from the camera to the first place at which it may have to act
    delay_ns: int
    lead_ns: int
    jitter_ms: float
    pressure_bar: float | None
    tolerance_m: float  # a command by position that is off by less may stand

    def plan(self, belt: BeltMotion, position_m: float, measurements: Measurements) -> Pulse | None:
        """Return the pulse that puts a fruit into the lane."""

    def sweep(self, belt: BeltMotion, pulse: Pulse, error_m: float) -> Sweep:
        """Return what a pulse might act on, with the belt's position uncertain by `error_m`."""
