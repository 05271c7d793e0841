"""Every fruit in one photo, each as a fruit of its own."""

import cv2
import numpy as np

from gradingd.capture.checks import check_picture
from gradingd.capture.finder import Found, shipped_finder
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.capture.photo_views import extract_found
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.scan import MAX_CUT_SHARE, refuse_crowd
from gradingd.capture.views import Floats
from gradingd.fruit import Box, Measurements, Reason
from gradingd.inspection import Inspection

_CONTACT = 0.3  # in radii: so near to a neighbour, an outline may be that neighbour's doing
_MAX_HIDDEN_SHARE = 0.06  # of a fruit's outline area


def every_fruit(photo: Photo, mm_per_px: float | None, density_g_cm3: float) -> list[Followed]:
    """Return a photo's fruit in reading order. Each one's box is that of frame 0."""
    found = _reading_order(shipped_finder().every_fruit(photo.pixels))
    refuse_crowd(len(found))
    capture = PhotoCapture((photo,), mm_per_px)
    return [_extract(capture, fruit, found, density_g_cm3) for fruit in found]


def _extract(
    capture: PhotoCapture, fruit: Found, found: list[Found], density_g_cm3: float
) -> Followed:
    photo = capture.photos[0]
    low, high = (
        np.rint(each * photo.source_px_per_px).astype(int)
        for each in (fruit.outline.min(axis=0), fruit.outline.max(axis=0))
    )
    boxes = {0: Box(*low.tolist(), *(high - low).tolist())}
    unfit: Reason | None
    if fruit.cut_share(photo.pixels) > MAX_CUT_SHARE:
        unfit = Reason.CLIPPED
    elif _is_hidden(fruit, found):
        unfit = Reason.DOUBLE
    elif isinstance(result := extract_found(capture, [fruit], density_g_cm3, None), Reason):
        unfit = result
    elif not (unfit := check_picture(capture, *result)):
        return Followed(result[0], Inspection(result[1]), boxes, (0,))
    return Followed(None, Inspection(Measurements(), unfit=unfit), boxes)


def _is_hidden(fruit: Found, found: list[Found]) -> bool:
    """Tell whether neighbours cover a part of the ellipse that the rest of the outline fits."""
    reach = _CONTACT * (fruit.area_px / np.pi) ** 0.5
    low, high = fruit.outline.min(axis=0) - reach, fruit.outline.max(axis=0) + reach
    free = np.ones(len(fruit.outline), bool)
    for other in found:
        if other is not fruit and ((low < other.outline) & (other.outline < high)).all(1).any():
            free &= _depths(other.outline, fruit.outline) < -reach
    if free.all():
        return False
    if free.mean() < 0.4:  # too little is left to fit, as in a full tray
        free[:] = True
    _, axes, _ = cv2.fitEllipseDirect(fruit.outline[free])
    return bool(fruit.area_px < (1 - _MAX_HIDDEN_SHARE) * np.pi / 4 * axes[0] * axes[1])


def _depths(outline: Floats, points: Floats) -> Floats:
    """Return how far inside an outline each point lies."""
    depths = [cv2.pointPolygonTest(outline, point, measureDist=True) for point in points.tolist()]
    return np.array(depths, np.float32)


def _reading_order(found: list[Found]) -> list[Found]:
    rows: list[list[Found]] = []
    for fruit in sorted(found, key=lambda fruit: fruit.outline[:, 1].mean()):
        if not rows or fruit.outline[:, 1].mean() > rows[-1][0].outline[:, 1].max():
            rows.append([])
        rows[-1].append(fruit)
    return [fruit for row in rows for fruit in sorted(row, key=lambda f: f.outline[:, 0].mean())]
