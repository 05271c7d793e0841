"""Whether the peel is lit well enough for a defect to show."""

import numpy as np
from numba import int64, uint8

from gradingd.capture.images import MirrorCapture, Pixels
from gradingd.capture.views import Views
from gradingd.fruit import Reason
from gradingd.kernel import kernel, reads

MIN_BRIGHTNESS = 0.14
_MAX_WASHED_SHARE = 0.5
# A chamber's lamps are set once, so it is held to more than a photograph of a lemon in the sun.
CHAMBER_WASHED_LEVEL, PHOTO_WASHED_LEVEL = 225, 250
_MIN_EVENNESS = 0.6  # the dimmest window's level over the brightest's
VIEW_MIDDLE = (28, 100, 8)  # the rows and columns that are sampled, as a range


@kernel(reads(uint8, 4), int64)
def _levels(pixels: Pixels, washed_level: int) -> tuple[float, float, float]:
    """Return the mean brightness, the dimmest view's, and the largest washed-out share."""
    total, dimmest, most_washed = 0.0, 1.0, 0.0
    for view in range(len(pixels)):
        level, washed, count = 0.0, 0, 0
        for y in range(*VIEW_MIDDLE):
            for x in range(*VIEW_MIDDLE):
                red, green = pixels[view, 0, y, x], pixels[view, 1, y, x]
                level += max(red, green)
                # Red alone clips on any well-lit orange; with green gone too, nothing is left.
                washed += min(red, green) >= washed_level
                count += 1
        brightness = level / count / 255
        total, dimmest = total + brightness, min(dimmest, brightness)
        most_washed = max(most_washed, washed / count)
    return total / len(pixels), dimmest, most_washed


def check_exposure(views: Views, washed_level: int) -> float | Reason:
    """Return the peel's brightness from 0 to 1, or the reason why a view cannot be trusted."""
    brightness, dimmest, washed = _levels(views.pixels, washed_level)
    if dimmest < MIN_BRIGHTNESS:
        return Reason.DARK
    return Reason.WASHED_OUT if washed > _MAX_WASHED_SHARE else brightness


def is_badly_lit(capture: MirrorCapture) -> bool:
    """Tell whether failing lamps explain outlines that are not those of one fruit."""
    windows = (
        capture.frame[w.y : w.y + w.height : 8, w.x : w.x + w.width : 8]
        for w in capture.chamber.windows
    )
    levels = [np.percentile(window.max(axis=2), 96) / 255 for window in windows]
    return bool(min(levels) < max(MIN_BRIGHTNESS, _MIN_EVENNESS * max(levels)))
