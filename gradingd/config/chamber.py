"""The calibration of a vision chamber: where its six views lie in the frame, and how they face.

The chamber's z axis points up. Its x and y axes point at the side mirrors, which stand in an X
across the flight path, so fruit flies along (1, 1, 0)/√2.
"""

import math
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gradingd.config.table import Table
from gradingd.fruit import Vector

MAX_FRAME_SIDE_PX = 4096

Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]
Gain = Annotated[float, Field(ge=0.2, le=5)]


def unit_vector(axis: Axis) -> Vector:
    """Return an axis as a vector in the chamber."""
    sign = 1.0 if axis[0] == "+" else -1.0
    return (sign * (axis[1] == "x"), sign * (axis[1] == "y"), sign * (axis[1] == "z"))


class Window(Table):
    """The part of the frame that shows the fruit from one side."""

    x: int = Field(ge=0)
    y: int = Field(ge=0)
    width: int = Field(ge=32)
    height: int = Field(ge=32)
    mm_per_px: float = Field(ge=0.02, le=2)
    side: Axis  # the side of the fruit that is seen
    right: Axis  # where the image's x points in the chamber
    down: Axis  # where its y points

    @model_validator(mode="after")
    def _axes_differ(self) -> Self:
        if len({self.side[1], self.right[1], self.down[1]}) != 3:
            raise ValueError("side, right and down must lie along three different axes.")
        return self

    def shows(self, centre_mm: Vector, radius_mm: float) -> bool:
        """Tell whether any of a ball shows in it. The chamber's centre is in its middle."""
        beyond_mm = (
            abs(sum(a * b for a, b in zip(unit_vector(axis), centre_mm, strict=True)))
            - size_px * self.mm_per_px / 2
            for axis, size_px in ((self.right, self.width), (self.down, self.height))
        )
        return math.hypot(*(max(each, 0) for each in beyond_mm)) < radius_mm

    def overlaps(self, other: Window) -> bool:
        """Tell whether two windows share a pixel."""
        across = self.x < other.x + other.width and other.x < self.x + self.width
        return across and self.y < other.y + other.height and other.y < self.y + self.height


def _reference_window(place: int, magnification: float, *axes: Axis) -> Window:
    side, right, down = axes
    return Window(
        x=place % 3 * 341,
        y=place // 3 * 384,
        width=341,
        height=384,
        mm_per_px=round(0.4 / magnification, 5),
        side=side,
        right=right,
        down=down,
    )


# Side views are reflected once, so right × down = side. The other two are reflected twice.
_REFERENCE_WINDOWS = (
    _reference_window(0, 1.00, "+x", "-y", "-z"),
    _reference_window(1, 1.13, "+z", "+x", "-y"),
    _reference_window(2, 1.00, "+y", "+x", "-z"),
    _reference_window(3, 1.00, "-y", "+x", "+z"),
    _reference_window(4, 0.83, "-z", "+x", "+y"),
    _reference_window(5, 1.00, "-x", "-y", "+z"),
)


class Chamber(Table):
    """The defaults are the reference machine."""

    width: int = Field(default=1024, ge=96, le=MAX_FRAME_SIDE_PX)
    height: int = Field(default=768, ge=64, le=MAX_FRAME_SIDE_PX)
    gains: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)  # times R, G and B, to undo the lamp's colour
    windows: tuple[Window, ...] = _REFERENCE_WINDOWS

    def __hash__(self) -> int:
        # Each frame looks its chamber up, and these few values tell calibrations apart.
        return hash((self.gains, self.windows[0].mm_per_px))

    @model_validator(mode="after")
    def _windows_fit(self) -> Self:
        if len(self.windows) != 6 or len({window.side for window in self.windows}) != 6:
            raise ValueError("there must be six windows, one for each side of the fruit.")
        for number, window in enumerate(self.windows):
            if window.x + window.width > self.width or window.y + window.height > self.height:
                raise ValueError(
                    f"windows.{number} reaches past the {self.width}×{self.height} frame. "
                    "Move it, or run gradingd calibrate."
                )
        for (first, one), (second, other) in combinations(enumerate(self.windows), 2):
            if one.overlaps(other):
                raise ValueError(f"windows.{first} and windows.{second} overlap. Move one.")
        return self
