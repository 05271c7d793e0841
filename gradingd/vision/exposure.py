"""Whether the peel is lit well enough for a defect to show."""

import numpy as np
from numba import uint8

from gradingd.capture import Pixels
from gradingd.fruit import Reason
from gradingd.vision.kernel import kernel, reads
from gradingd.vision.views import Views

_MIN_BRIGHTNESS = 0.14
_MAX_WASHED_SHARE = 0.5
_MIDDLE = (28, 100, 8)  # of a view, as a range of pixels


@kernel(reads(uint8, 4))
def _levels(pixels: Pixels) -> tuple[float, float, float]:
    """Return the mean brightness, the dimmest view's, and the largest washed-out share."""
    total, dimmest, most_washed = 0.0, 1.0, 0.0
    for view in range(len(pixels)):
        level = washed = count = 0
        for y in range(*_MIDDLE):
            for x in range(*_MIDDLE):
                red, green = pixels[view, 0, y, x], pixels[view, 1, y, x]
                level += np.int64(max(red, green))
                # Red alone clips on any well-lit orange; with green gone too, nothing is left.
                washed += min(red, green) >= 250
                count += 1
        brightness = level / count / 255
        total, dimmest = total + brightness, min(dimmest, brightness)
        most_washed = max(most_washed, washed / count)
    return total / len(pixels), dimmest, most_washed


def check_exposure(views: Views) -> float | Reason:
    """Return the peel's brightness from 0 to 1, or the reason why a view cannot be trusted."""
    brightness, dimmest, washed = _levels(views.pixels)
    if dimmest < _MIN_BRIGHTNESS:
        return Reason.DARK
    return Reason.WASHED_OUT if washed > _MAX_WASHED_SHARE else brightness
