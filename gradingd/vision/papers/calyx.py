"""The third step after Ingrassia and Commis: a candidate's grey levels, and its dark part's shape.

A calyx has grooves that run out from it as thin rays, and a bruise is one compact spot.
"""

import math

import numpy as np
from numba import float32, int64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import Floats, Records, Views
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.patches import sample_patches

PATCH_PX = 64
GREY_CLASSES = 15
BITS = GREY_CLASSES - 1
FEATURES = BITS + 1  # the last is the shape index

_REACH = 1.5  # times the Zernike patch, to take in the grooves
_SQUARE = (
    (np.indices((PATCH_PX, PATCH_PX))[::-1].reshape(2, -1) * 2 + 1 - PATCH_PX) * _REACH / PATCH_PX
).astype(np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_MAX_ROUNDS = 100  # the threshold can swing between two values for ever

# The neighbourhood of order 17 is dx² + dy² ≤ 32. These are the half widths of its rows.
_RADIUS_PX = 5
_HALF_WIDTHS = np.array([math.isqrt(32 - dy * dy) for dy in range(-_RADIUS_PX, _RADIUS_PX + 1)])


@kernel(reads(float32, 2))
def rise_or_fall(grey: Floats) -> Floats:
    """Return 1 for each class of grey that holds more pixels than the darker one before it."""
    darkest = grey.min()
    span = max(float(grey.max() - darkest), 1.0)
    counts = np.zeros(GREY_CLASSES, np.int64)
    for level in grey.ravel():
        counts[min(max(int((level - darkest) * GREY_CLASSES / span), 0), GREY_CLASSES - 1)] += 1
    bits = np.empty(BITS, np.float32)
    for k in range(BITS):
        bits[k] = counts[k + 1] > counts[k]
    return bits


@inlined
def _sums_of_nine(image: Floats) -> Floats:
    """Return the sum over each pixel's 3×3 neighbourhood, with the image's edge repeated."""
    height, width = image.shape
    out, columns = np.empty((height, width), np.float32), np.empty(width + 2, np.float32)
    for y in range(height):
        above, below = image[max(y - 1, 0)], image[min(y + 1, height - 1)]
        for x in range(width):
            columns[x + 1] = above[x] + image[y, x] + below[x]
        columns[0], columns[width + 1] = columns[1], columns[width]
        for x in range(width):
            out[y, x] = columns[x] + columns[x + 1] + columns[x + 2]
    return out


@kernel(reads(float32, 2))
def dark_part(grey: Floats) -> Pixels:
    """Return 1 for the object and 0 for the background, by iterative spatial thresholding."""
    levels, around = grey.ravel(), _sums_of_nine(grey).ravel()
    size, total, squares = len(levels), 0.0, 0.0
    for k in range(size):
        total, squares = total + levels[k], squares + np.float64(levels[k]) * levels[k]
    dark = np.empty(size, np.uint8)
    for k in range(size):
        dark[k] = levels[k] < total / size
    for _ in range(_MAX_ROUNDS):
        count, dark_total = 0, 0.0
        for k in range(size):
            count, dark_total = count + dark[k], dark_total + levels[k] * float32(dark[k])
        if count == 0 or count == size:
            break
        dark_mean, light_mean = dark_total / count, (total - dark_total) / (size - count)
        pooled = (squares - count * dark_mean**2 - (size - count) * light_mean**2) / (size - 2)
        lean = pooled / (dark_mean - light_mean) * np.log((size - count) / count)
        limit, changed = float32(9 * ((dark_mean + light_mean) / 2 + lean)), 0
        for k in range(size):
            changed += dark[k] != (around[k] < limit)
            dark[k] = around[k] < limit
        if not changed:
            break
    return dark.reshape(grey.shape)


@kernel(reads(uint8, 2))
def median_pass(binary: Pixels) -> Pixels:
    """Return the 3×3 median of a binary image."""
    return (_sums_of_nine(binary.astype(np.float32)) >= 5).view(np.uint8)


@kernel(reads(uint8, 2))
def _neighbours(binary: Pixels) -> Pixels:
    """Count the ones in each pixel's neighbourhood of order 17."""
    height, width = binary.shape
    out = np.zeros((height, width), np.uint8)
    running = np.zeros(width + 2 * _RADIUS_PX + 1, np.uint8)
    for y in range(height):
        for x in range(width + _RADIUS_PX):
            running[_RADIUS_PX + x + 1] = running[_RADIUS_PX + x] + (x < width and binary[y, x] > 0)
        for row in range(max(y - _RADIUS_PX, 0), min(y + _RADIUS_PX + 1, height)):
            half = _HALF_WIDTHS[row - y + _RADIUS_PX]
            right, left = running[_RADIUS_PX + half + 1 :], running[_RADIUS_PX - half :]
            for x in range(width):
                out[row, x] += right[x] - left[x]
    return out


@kernel(reads(uint8, 2), int64)
def shape_index(binary: Pixels, crowding: int) -> float:
    """Clear all around pixels with more than `crowding` neighbours, and weigh the rays left."""
    crowded = (_neighbours(binary) * binary > crowding).view(np.uint8)
    rays = binary * (_neighbours(crowded) == 0)
    return float((_neighbours(rays) * rays).mean())


def calyx_features(views: Views, candidates: Records, *crowdings: int) -> Floats:
    """Return each candidate's bits, then its shape index for each threshold."""
    patches = _LUMA @ sample_patches(views.pixels, views.poses, candidates, _SQUARE)
    out = np.empty((len(candidates), BITS + len(crowdings)), np.float32)
    for row, grey in zip(out, patches.reshape(-1, PATCH_PX, PATCH_PX), strict=True):
        binary = median_pass(median_pass(dark_part(grey)))
        row[:BITS] = rise_or_fall(grey)
        row[BITS:] = [shape_index(binary, crowding) for crowding in crowdings]
    return out
