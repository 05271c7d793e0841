"""Whether a frame is lit well enough to tell an empty carrier from a loaded one."""

import cv2
import numpy as np

from gradingd.capture.exposure import MIN_BRIGHTNESS
from gradingd.capture.images import Pixels
from gradingd.fruit import Reason

_SAMPLE_STEP_PX = 31
_PLAIN_CONTRAST = 64  # in levels: more than noise gives
_MIN_CONTRAST = 12  # once noise is averaged away. The finder misses fruit below about 8
_BLOCK_PX = 8


def sample_of(pixels: Pixels) -> Pixels:
    """Return a sparse grid of a frame's pixels."""
    return pixels[7::_SAMPLE_STEP_PX, 7::_SAMPLE_STEP_PX].copy()


def is_dim(sample: Pixels) -> bool:
    """Tell whether nothing in a frame is as bright as peel must be."""
    return bool(sample.max() < 255 * MIN_BRIGHTNESS)


def check_blank(pixels: Pixels, sample: Pixels) -> Reason | None:
    """Return `dark` or `washed_out` if a frame shows nothing at all, not even the rollers."""
    red = sample[..., 0]
    if red.max() - red.min() > _PLAIN_CONTRAST:
        return None
    rows, columns = (side // _BLOCK_PX for side in pixels.shape[:2])
    whole_blocks = pixels[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
    blocks = cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA)
    if any(np.ptp(plane) >= _MIN_CONTRAST for plane in cv2.split(blocks)):
        return None
    return Reason.DARK if red.mean() < 128 else Reason.WASHED_OUT
