"""Warping a fruit from its source image straight to the working scale."""

import numpy as np
from numba import float32, uint8, uint16

from gradingd.capture import Pixels
from gradingd.vision.kernel import inlined, kernel, reads, writes
from gradingd.vision.views import POSE, RADIUS_PX, SIDE_PX, Floats, Records

_FRACTION_BITS = 16


@inlined
def _blend(upper: Pixels, lower: Pixels, gains: Pixels, out: Pixels) -> None:
    """Average 2×2 pixels of interleaved RGB, and apply gains that are in 256ths."""
    for k in range(len(upper) - 3):
        four = uint16(uint16(upper[k]) + upper[k + 3] + lower[k] + lower[k + 3])
        out[k] = min((np.uint32(four) * np.uint32(gains[k]) + np.uint32(512)) >> 10, 255)


@inlined
def _pick(blended: Pixels, start: int, step: int, last: int, out: Pixels, row: int) -> None:
    for x in range(SIDE_PX):
        at = np.uint64(3 * min(max((start + step * x) >> _FRACTION_BITS, 0), last))
        out[0, row, x] = blended[at]
        out[1, row, x] = blended[at + np.uint64(1)]
        out[2, row, x] = blended[at + np.uint64(2)]


@kernel(reads(uint8, 3), reads(POSE, 1), reads(float32, 1), float32, writes(uint8, 4))
def resample(image: Pixels, poses: Records, gains: Floats, reach: float, out: Pixels) -> None:
    """Fill one view for each pose. Beyond `reach` times the outline, edge pixels are repeated."""
    height, width = image.shape[:2]
    rows = image.reshape(height, width * 3)
    blended = np.empty(width * 3, np.uint8)
    row_gains = np.empty(width * 3, np.uint16)
    for channel in range(3):
        row_gains[channel::3] = round(gains[channel] * 256)
    for view in range(len(poses)):
        centre, to_source = poses[view]["centre"], poses[view]["to_source"]
        step = int(to_source[0, 0] / RADIUS_PX * (1 << _FRACTION_BITS))
        for row in range(SIDE_PX):
            v = min(max((row + (1 - SIDE_PX) / 2) / RADIUS_PX, -0.99 * reach), 0.99 * reach)
            y = min(max(int(centre[1] + to_source[1, 1] * v - 0.5), 0), height - 2)
            middle = centre[0] + to_source[0, 1] * v - 0.5
            half = to_source[0, 0] * np.sqrt(reach * reach - v * v)
            first = min(max(int(middle - half), 0), width - 2)
            last = min(max(int(middle + half), first), width - 2)
            # Whole vectors are quicker than a ragged end.
            stop = min(3 * first + (3 * (last - first) + 66) // 64 * 64 + 3, 3 * width)
            _blend(rows[y, 3 * first : stop], rows[y + 1, 3 * first : stop], row_gains, blended)
            start = int((middle - first) * (1 << _FRACTION_BITS)) - step * (SIDE_PX - 1) // 2
            _pick(blended, start, step, last - first, out[view], row)
