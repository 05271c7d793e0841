"""One fruit's views side by side as a JPEG, with its marks placed on that picture."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from gradingd.capture.views import SIDE_PX, Views
from gradingd.fruit import Mark
from gradingd.reports.pictures.marks import outline_in_view

_GRAVITY = {"decay": 3, "severe": 2, "light": 1}
_CLEARANCE_PX = 2  # so that a circle does not hide the edge of what it shows


class Outline(NamedTuple):
    """A mark in the sheet's own pixels. `number` is its place among the fruit's, from 1."""

    number: int
    mark: Mark
    x: float
    y: float
    radius_px: float
    points: str  # for an SVG polygon, or empty where only a circle is on record


class Sheet(NamedTuple):
    """What the `sheet` macro of fruit.html draws."""

    url: str  # it holds the JPEG itself
    width: int
    height: int
    outlines: list[Outline]


def draw_sheet(views: Views, marks: Sequence[Mark]) -> Sheet:
    """Lay out all the views, about three across for two down."""
    return _draw(views, marks, range(views.count))


def draw_worst_view(views: Views, marks: Sequence[Mark]) -> Sheet:
    """Draw only the view that shows the gravest defect, or else the first."""
    worst = max(
        (mark for mark in marks if mark.kind == "defect" and mark.view < views.count),
        key=lambda mark: (_GRAVITY.get(mark.defect_class or "", 0), mark.radius_px),
        default=None,
    )
    return _draw(views, marks, [worst.view if worst else 0])


def _draw(views: Views, marks: Sequence[Mark], shown: Sequence[int]) -> Sheet:
    down = round(math.sqrt(len(shown) / 1.5))
    across = math.ceil(len(shown) / down)
    corners = {
        view: (place % across * SIDE_PX, place // across * SIDE_PX)
        for place, view in enumerate(shown)
    }
    image = Image.new("RGB", (across * SIDE_PX, down * SIDE_PX))
    for view, corner in corners.items():
        image.paste(Image.fromarray(views.picture(view)), corner)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=88)
    outlines = [
        _place(number, mark, views, corners[mark.view])
        for number, mark in enumerate(marks, 1)
        if mark.view in corners
    ]
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return Sheet(url, *image.size, outlines)


def _place(number: int, mark: Mark, views: Views, corner: tuple[int, int]) -> Outline:
    x, y, radius_px = views.to_picture(mark)
    corners = outline_in_view(views, mark) + corner
    points = " ".join(f"{across:.1f},{down:.1f}" for across, down in corners)
    x, y = round(corner[0] + x, 1), round(corner[1] + y, 1)
    return Outline(number, mark, x, y, round(radius_px + _CLEARANCE_PX, 1), points)
