"""A photo with its marks. It shows a person more than the small view that the grader read."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gradingd.capture.images import Photo
from gradingd.fruit import Mark
from gradingd.reports.pictures.sheet import Outline, Sheet

_WIDTH = 256  # in the sheet's own units, which set the size of its numbers


def draw_photo(photo: Photo, view: int, marks: Sequence[Mark]) -> Sheet:
    """Return one of a fruit's photos as a sheet."""
    height, width = photo.pixels.shape[:2]
    scale, outlines = _WIDTH / (width * photo.source_px_per_px), []
    for number, mark in enumerate(marks, 1):
        if mark.view == view:
            corners = scale * (np.reshape(mark.outline, (-1, 2)) + 0.5)
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
            x, y, radius = (round(scale * value, 1) for value in (mark.x, mark.y, mark.radius_px))
            outlines.append(Outline(number, mark, x, y, radius, points))
    jpeg = io.BytesIO()
    Image.fromarray(photo.pixels).save(jpeg, "JPEG", quality=90)
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return Sheet(url, _WIDTH, round(_WIDTH * height / width), outlines)
