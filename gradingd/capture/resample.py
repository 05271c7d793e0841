"""Warping a fruit from its source image straight to the working scale."""

import numpy as np
from numba import float32, uint8
from numpy.lib.stride_tricks import as_strided

from gradingd.capture.images import Pixels
from gradingd.capture.views import POSE, RADIUS_PX, SIDE_PX, Floats, Records, Words
from gradingd.kernel import inlined, kernel, prefetch, reads, writes

_ONE = 1 << 16  # in fixed point
_AHEAD = 6  # rows
_VECTOR = 64  # bytes; whole vectors are quicker than a ragged end


@inlined
def _blend(upper: Pixels, lower: Pixels, out: Pixels) -> None:
    """Average each 2×2 pixels of interleaved RGB."""
    for k in range(len(upper) - 3):
        out[k] = (np.uint16(upper[k]) + upper[k + 3] + lower[k] + lower[k + 3] + np.uint16(2)) >> 2


@inlined
def _pick(pixels: Words, start: int, step: int, last: int, places: Words, out: Words) -> None:
    """Copy evenly spaced pixels, each as one word."""
    for x in range(SIDE_PX):
        place = np.int32(np.int32(start) + np.int32(np.int32(step) * np.int32(x))) >> 16
        places[x] = min(max(np.int32(place), np.int32(0)), np.int32(last))
    for x in range(SIDE_PX):
        out[x] = pixels[places[x]]


@inlined
def _split(words: Words, channel: int, gain: float, out: Pixels) -> None:
    """Write one colour of the words as a plane."""
    shift, factor = np.uint32(8 * channel), np.uint16(gain * 128 + 0.5)
    for k in range(len(words)):
        level = np.uint32(np.uint32(np.uint8(words[k] >> shift)) * factor + np.uint32(64))
        out[k] = min(np.uint32(level >> np.uint32(7)), np.uint32(255))


@inlined
def _chord(pose: np.void, row: int, reach: float) -> tuple[int, float, float]:
    """Return the source row of a working row, and the middle and half length of its chord."""
    centre, to_source = pose["centre"], pose["to_source"]
    v = min(max((row + (1 - SIDE_PX) / 2) / RADIUS_PX, -0.99 * reach), 0.99 * reach)
    half = to_source[0, 0] * np.sqrt(reach * reach - v * v)
    return int(centre[1] + to_source[1, 1] * v - 0.5), centre[0] + to_source[0, 1] * v - 0.5, half


@kernel(reads(uint8, 3), reads(POSE, 1), reads(float32, 1), float32, writes(uint8, 4))
def resample(image: Pixels, poses: Records, gains: Floats, reach: float, out: Pixels) -> None:
    """Fill one view for each pose. Beyond `reach` times the outline, edge pixels are repeated."""
    height, width = image.shape[:2]
    flat, pitch = image.reshape(-1), 3 * width
    blended = np.empty((pitch + _VECTOR) // 4 + 2, np.uint32)
    as_bytes, as_pixels = blended.view(np.uint8), as_strided(blended, (width,), (3,))
    places, words = np.empty(SIDE_PX, np.uint32), np.empty((SIDE_PX, SIDE_PX), np.uint32)
    for view in range(len(poses)):
        step = int(poses[view]["to_source"][0, 0] / RADIUS_PX * _ONE)
        for row in range(-_AHEAD, SIDE_PX):
            y, middle, half = _chord(poses[view], row + _AHEAD, reach)
            for ahead in (y * pitch, (y + 1) * pitch):
                prefetch(flat, ahead + 3 * int(middle - half), ahead + 3 * int(middle + half))
            if row < 0:
                continue
            y, middle, half = _chord(poses[view], row, reach)
            first = min(max(int(middle - half), 0), width - 2)
            last = min(max(int(middle + half), first), width - 2) - first
            upper = min(max(y, 0), height - 2) * pitch + 3 * first
            size = min((3 * last + 2 + _VECTOR) // _VECTOR * _VECTOR + 3, len(flat) - upper - pitch)
            _blend(flat[upper : upper + size], flat[upper + pitch :], as_bytes)
            start = int((middle - first) * _ONE) - step * (SIDE_PX - 1) // 2
            _pick(as_pixels, start, step, last, places, words[row])
        for channel in range(3):
            _split(words.reshape(-1), channel, gains[channel], out[view, channel].reshape(-1))
