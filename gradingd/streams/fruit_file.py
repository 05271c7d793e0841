"""One fruit's views and size in one file, which is how `review` sorts fruit that has no photo.

The file is a line that names the format, a line of JSON, and the views' buffer.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, ValidationError

from gradingd.capture.views import MAX_VIEWS_BYTES, VIEWS_VERSION, Views
from gradingd.config.table import Table
from gradingd.errors import InputError
from gradingd.fruit import Measurements

FRUIT_SUFFIX = ".fruit"
_MAGIC = b"gradingd fruit 1\n"
_MAX_HEADER_BYTES = 4096

_Size = Annotated[float | None, Field(ge=0)]


class _Extracted(Table):
    """What was measured as the views were taken, and cannot be found again from them."""

    diameter_mm: _Size
    mass_g: _Size
    area_scale: _Size
    axis_ratio: _Size
    brightness: _Size
    coverage_pct: _Size = None
    weighed: bool = False


class _Header(Table):
    views_version: int
    views_bytes: int
    measured: _Extracted


def encode_fruit(views: Views, measured: Measurements) -> bytes:
    """Return the bytes of a fruit's file."""
    kept = _Extracted.model_validate(measured, from_attributes=True)
    header = _Header(views_version=VIEWS_VERSION, views_bytes=views.buffer.size, measured=kept)
    return b"%s%s\n%s" % (_MAGIC, header.model_dump_json().encode(), views.buffer.tobytes())


def read_fruit(path: Path) -> tuple[Views, Measurements]:
    """Return a fruit as view extraction gave it."""
    damaged = f"{path}: this is not a whole fruit as this release's review saves one."
    try:
        with path.open("rb") as file:
            magic = file.read(len(_MAGIC))
            header = _Header.model_validate_json(file.readline(_MAX_HEADER_BYTES))
            buffer = np.frombuffer(file.read(MAX_VIEWS_BYTES), np.uint8).copy()
        views = Views(buffer)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except (ValidationError, InputError) as error:
        raise InputError(damaged) from error
    if (magic, header.views_version, header.views_bytes) != (_MAGIC, VIEWS_VERSION, buffer.size):
        raise InputError(damaged)
    return views, Measurements(**header.measured.model_dump())
