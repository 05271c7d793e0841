"""The settings of the running service, and of single lines."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from gradingd.config.chamber import Chamber
from gradingd.config.roller_camera import RollerCamera
from gradingd.config.table import Table

MAX_LINE = 256
MAX_LOT_LENGTH = 200

LineNumber = Annotated[int, Field(ge=1, le=MAX_LINE)]
LotName = Annotated[str, Field(min_length=1, max_length=MAX_LOT_LENGTH)]
WorkerCount = Annotated[int, Field(ge=1, le=32)]


class Workers(Table):
    """How many processes each stage has."""

    camera: WorkerCount = 1
    dsp: WorkerCount = 1
    neuro: WorkerCount = 1


class Service(Table):
    """The processes, and the memory that they share."""

    workers: Workers = Workers()
    hang_s: float = Field(default=0.8, ge=0.3, le=600)  # a stage that is silent so long is killed
    views_mb: int = Field(default=64, ge=4, le=4096)  # for each camera
    frames_mb: int = Field(default=80, ge=64, le=16384)  # for frames that wait or are recorded


class Line(Table):
    """What one line does differently from the others."""

    number: LineNumber
    chamber: Chamber | None = None
    camera: RollerCamera | None = None  # over rollers, of which this is the first line
    model: Path | None = None  # both relative to the config file
    recipe: Path | None = None
