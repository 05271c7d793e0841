"""The cameras and the PLC that `gradingd attach` drives. The service itself ignores them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from gradingd.config.table import Table

MAX_PLC_LINE = 16  # a line is one bit of a register

Name = Annotated[str, Field(min_length=1, max_length=1000)]
Offset = Annotated[int, Field(ge=0)]
Extent = Annotated[int, Field(ge=1)]
DriverName = Literal["aravis", "pylon", "video"]
DRIVERS: tuple[DriverName, ...] = get_args(DriverName)
WordOrder = Literal["high_first", "low_first"]

_GENICAM_KEYS = ("trigger_source", "exposure_us", "gain_db", "pixel_format", "gamma")
_MISTYPED_URL = re.compile(r"(rtsps?|https?)(:|//)|[^/]*:.*@")


class Plc(Table):
    """A Modbus TCP server with the register map of docs/plc.md."""

    address: Name
    port: int = Field(default=502, ge=1, le=65535)
    unit: int = Field(default=1, ge=0, le=255)
    first_register: int = Field(default=0, ge=0, le=60000)
    word_order: WordOrder = "high_first"  # of a number that takes two registers
    poll_ms: float = Field(default=5.0, ge=1, le=50)
    watchdog_ms: int = Field(default=500, ge=200, le=5000)  # how long either side may be silent
    weighs: bool = True  # whether a roller machine has a load cell


class Camera(Table):
    """One camera. A setting that is left out stays as the camera has it."""

    driver: DriverName
    address: Name  # an IP address or a serial number; for video, a device, a URL or a file
    line: int = Field(default=1, ge=1, le=MAX_PLC_LINE)  # the first of those that it sees
    trigger: Literal["hardware", "software"] = "hardware"  # with no PLC, it runs freely
    trigger_source: Name = "Line1"
    frames_per_s: float | None = Field(default=None, ge=1, le=1000)  # when it runs freely
    exposure_us: float | None = Field(default=None, gt=0, le=1e6)
    gain_db: float | None = Field(default=None, ge=-20, le=60)
    region: tuple[Offset, Offset, Extent, Extent] | None = None  # x, y, width and height
    pixel_format: Name | None = None
    gamma: float = Field(default=1.0, ge=1, le=3)  # 2.2 brightens linear pixels as a photo's are
    features: dict[Name, bool | int | float | str] = Field(default_factory=dict)  # set last

    @property
    def is_file(self) -> bool:
        """Whether it is a recording that stands in for a camera."""
        return self.driver == "video" and not ("://" in self.address or self.address[:5] == "/dev/")

    @model_validator(mode="after")
    def _suits_its_driver(self) -> Self:
        # Both would go on to an error that shows the address, with any password in it.
        if self.driver != "video" and "://" in self.address:
            raise ValueError('its address is a URL. Set driver = "video".')
        if self.is_file and _MISTYPED_URL.match(self.address):
            raise ValueError("its address is not a whole URL. Start it as in rtsp://.")
        for key in _GENICAM_KEYS if self.driver == "video" else ():
            if getattr(self, key) != Camera.model_fields[key].default:
                raise ValueError(f"the video driver cannot set {key}. Set it on the camera.")
        return self


class Attach(Table):
    """With no PLC, fruit is graded and counted, and nothing is ejected."""

    plc: Plc | None = None
    cameras: tuple[Camera, ...] = Field((), max_length=MAX_PLC_LINE)

    def anchored(self, folder: Path) -> Self:
        """Return it with the paths of its video files starting at a folder."""
        cameras = tuple(
            one.model_copy(update={"address": str(folder / one.address)}) if one.is_file else one
            for one in self.cameras
        )
        return self.model_copy(update={"cameras": cameras})

    @model_validator(mode="after")
    def _cameras_have_triggers(self) -> Self:
        if self.plc and any(camera.driver == "video" for camera in self.cameras):
            raise ValueError(
                "a video camera has no trigger, so the PLC could not tell where its fruit is. "
                "Remove [attach.plc] to grade and count, or use a camera with a trigger."
            )
        return self
