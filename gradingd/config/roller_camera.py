"""The calibration of a camera over rollers. It looks straight down, square to the lines."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Gain
from gradingd.config.table import Table

MAX_LINES_A_CAMERA = 4


class RollerCamera(Table):
    """The defaults are the reference machine. Lengths hold at the centre of a 73 mm fruit."""

    width: int = Field(default=1280, ge=96, le=MAX_FRAME_SIDE_PX)
    height: int = Field(default=640, ge=96, le=MAX_FRAME_SIDE_PX)
    mm_per_px: float = Field(default=0.5, ge=0.05, le=1.5)
    distance_mm: float = Field(default=1000, ge=200, le=10_000)  # from the lens
    travel: Literal["+x", "-x", "+y", "-y"] = "+x"  # where fruit moves in the frame
    # The row along which each line's fruit runs, or the column if it travels along y.
    lines_px: Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_LINES_A_CAMERA)] = (
        170.0,
        470.0,
    )
    # How far a carrier is past the frame's middle when the encoder puts it under the camera.
    offset_mm: float = Field(default=0, ge=-1000, le=1000)
    # How far a 73 mm fruit turns in one pitch. It is negative if the fruit's top runs backwards.
    turn_deg: float = Field(default=72, ge=-360, le=360)
    gains: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)  # times R, G and B, to undo the lamp's colour

    @model_validator(mode="after")
    def _lines_fit(self) -> Self:
        across_px = self.height if self.travel[1] == "x" else self.width
        if not all(0 < each < across_px for each in self.lines_px):
            raise ValueError(
                f"lines_px must lie within the {self.width}×{self.height} frame. "
                "Correct them, or run gradingd calibrate."
            )
        if len(set(self.lines_px)) < len(self.lines_px):
            raise ValueError("lines_px gives two lines the same place. Move one.")
        return self
