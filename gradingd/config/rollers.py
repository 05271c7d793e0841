"""The parts of a roller machine. The defaults are the reference in config/rollers.toml."""

from pydantic import Field

from gradingd.config.roller_camera import RollerCamera
from gradingd.config.table import Table

MAX_CUPS = 10_000


class Rollers(Table):
    """The chain of carriers. Each is a pair of rollers under the camera, and then a cup."""

    pitch_m: float = Field(default=0.1, ge=0.03, le=0.5)
    cups: int = Field(default=130, ge=2, le=MAX_CUPS)  # in one turn of the chain
    frames_per_pitch: int = Field(default=3, ge=1, le=16)


class RollerRig(Table):
    """All that it takes to follow fruit through one camera's frames."""

    camera: RollerCamera = RollerCamera()
    rollers: Rollers = Rollers()


class LoadCell(Table):
    """Weighs every cup, full or empty."""

    distance_m: float = Field(default=1.0, ge=0, le=100)  # along the chain, from the camera
    noise_g: float = Field(default=1.0, ge=0, le=20)  # σ of one reading
    max_drift_g: float = Field(default=5.0, gt=0, le=1000)  # of the empty cups, before an alarm
