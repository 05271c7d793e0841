"""One fruit's views side by side as a small JPEG, with its marks placed on that picture."""

import base64
import io
from collections.abc import Iterable
from typing import NamedTuple

from PIL import Image

from gradingd.capture.views import SIDE_PX, Views
from gradingd.fruit import Mark


class Sheet(NamedTuple):
    """The marks are in the sheet's own pixels."""

    jpeg_base64: str
    width: int
    height: int
    marks: list[Mark]


def draw_sheet(views: Views, marks: Iterable[Mark]) -> Sheet:
    """Lay the views out in rows of three."""
    across = min(views.count, 3)
    corners = [(view % across * SIDE_PX, view // across * SIDE_PX) for view in range(views.count)]
    image = Image.new("RGB", (across * SIDE_PX, corners[-1][1] + SIDE_PX))
    for view, corner in enumerate(corners):
        image.paste(Image.fromarray(views.picture(view)), corner)
    placed = []
    for mark in marks:
        (x, y, radius_px), (left, top) = views.to_picture(mark), corners[mark.view]
        placed.append(Mark(mark.kind, mark.view, left + x, top + y, radius_px))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return Sheet(base64.b64encode(jpeg.getvalue()).decode(), *image.size, placed)
