"""What a taught model's quality score is made from: the colour and texture of the peel.

Hue, saturation, lightness and roughness are each split into bands, from the grain of the oil
glands to patches as large as the fruit. Each band is pooled over the peel in several powers. Low
powers tell what the peel is like everywhere, and high powers what its worst spot is like. Nothing
depends on where a spot lies, or on how many views there are.
"""

import math

import numpy as np
from numba import float32, uint8

from gradingd.capture import Pixels
from gradingd.fruit import Measurements
from gradingd.vision import planes
from gradingd.vision.kernel import inlined, kernel, reads, writes
from gradingd.vision.planes import CELLS, GREEN, LIGHTNESS, MARGIN, PLANES, RED, ROUGHNESS
from gradingd.vision.views import TILE_PX, TILES, Floats, Views

_BANDS = 5
_POWERS = 5  # the root of the size, then the square and the fourth power of each sign
_PAIRS = PLANES * (PLANES - 1) // 2
_PER_BAND = PLANES * _POWERS + _PAIRS
_PEEL_FEATURES = PLANES + _BANDS * _PER_BAND
FEATURES = _PEEL_FEATURES + 5
AREAS = slice(_PEEL_FEATURES, _PEEL_FEATURES + 4)
# A difference that is too small to mean anything: in mean colour, texture, area and shape.
RESOLUTION = np.repeat([0.002, 0.01, 0.2, 0.01], [PLANES, _BANDS * _PER_BAND, 4, 1])

_STEM_RIM_PX = 6
_FLOOR = 2e-4  # far below sensor noise; it keeps the logarithms finite


@inlined
def _pool(band: Floats, weights: Floats, count: int, sums: Floats) -> None:
    """Add the weighted powers of a band's planes, and the products of their pairs, to the sums."""
    hue, saturation = band[GREEN], band[RED]
    for k in range(count):
        hue[k], saturation[k] = hue[k] - saturation[k], hue[k] + saturation[k]
    pair = PLANES * _POWERS
    for plane in range(PLANES):
        values = band[plane]
        root = above2 = below2 = above4 = below4 = float32(0)
        for k in range(count):
            above, below = max(values[k], float32(0)), min(values[k], float32(0))
            root += weights[k] * np.sqrt(above - below)
            above, below = above * above, below * below
            above2, above4 = above2 + weights[k] * above, above4 + weights[k] * above * above
            below2, below4 = below2 + weights[k] * below, below4 + weights[k] * below * below
        for power, total in enumerate((root, above2, below2, above4, below4)):
            sums[plane * _POWERS + power] += total
        for other in range(plane):
            others, product = band[other], float32(0)
            for k in range(count):
                product += weights[k] * values[k] * others[k]
            sums[pair] += product
            pair += 1


@inlined
def _pool_cells(cells: Floats, weights: Floats, first: int, last: int, sums: Floats) -> None:
    """Pool the finest band, each cell against its four neighbours, on every other row."""
    count = (last - first) * CELLS
    band, spread = np.empty((PLANES, count), np.float32), np.empty(count, np.float32)
    for k in range(count // 2):
        spread[2 * k] = spread[2 * k + 1] = weights[k] * float32(0.5)
    for plane in range(PLANES):
        flat = cells[plane].reshape(-1)
        for row in range(first, last):
            start = min(2 * row + 1, CELLS - 2) * CELLS
            up, left, down = flat[start - CELLS :], flat[start - 1 :], flat[start + CELLS :]
            out = band[plane, (row - first) * CELLS :]
            for x in range(CELLS):
                out[x] = left[x + 1] - (up[x] + down[x] + left[x] + left[x + 2]) * float32(0.25)
    _pool(band, spread, count, sums)


@inlined
def _fill_ladder(cells: Floats, means: Floats, first: int, last: int, ladder: Floats) -> None:
    """Copy each tile's mean, and its means over three wider squares, into plain rows."""
    for plane in range(PLANES):
        for row in range(first, last):
            upper, lower = cells[plane, 2 * row], cells[plane, 2 * row + 1]
            out = ladder[0, plane, (row - first) * TILES :]
            for x in range(TILES):
                four = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
                out[x] = four * float32(0.25)
            for level in range(1, planes.LEVELS):
                wide = means[level, plane, MARGIN + row, MARGIN:]
                out = ladder[level, plane, (row - first) * TILES :]
                for x in range(TILES):
                    out[x] = wide[x]


@inlined
def _normalise(sums: Floats, total: float, out: Floats) -> None:
    """Turn a band's sums into the logarithms of power means, and correlations."""
    pair = PLANES * _POWERS
    for plane in range(PLANES):
        at = plane * _POWERS
        for power, exponent in enumerate((2.0, 0.5, 0.5, 0.25, 0.25)):
            out[at + power] = np.log((sums[at + power] / total) ** exponent + _FLOOR)
        for other in range(0, at, _POWERS):
            both = (sums[at + 1] + sums[at + 2]) * (sums[other + 1] + sums[other + 2])
            out[pair] = sums[pair] / (np.sqrt(both) + total * _FLOOR**2)
            pair += 1


@kernel(writes(float32, 2), float32, float32, float32)
def _leave_out(weights: Floats, x: float, y: float, radius_px: float) -> None:
    """Give no weight to the tiles under and around a circle on the view's picture."""
    for row, column in np.ndindex(TILES, TILES):
        across, down = (column + 0.5) * TILE_PX - x, (row + 0.5) * TILE_PX - y
        if across * across + down * down < (radius_px + _STEM_RIM_PX) ** 2:
            weights[row, column] = 0


@kernel(reads(uint8, 4), reads(float32, 3))
def _describe_peel(pixels: Pixels, tile_weights: Floats) -> Floats:
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    ladder = np.empty((planes.LEVELS, PLANES, TILES * TILES), np.float32)
    band = np.empty((PLANES, TILES * TILES), np.float32)
    sums, out = np.zeros((_BANDS, _PER_BAND), np.float32), np.zeros(FEATURES, np.float32)
    total = float32(1e-6)
    for view in range(len(pixels)):
        weights = tile_weights[view].reshape(-1)
        first, last = 0, TILES
        while first < last and not weights[first * TILES : (first + 1) * TILES].any():
            first += 1
        while first < last and not weights[(last - 1) * TILES : last * TILES].any():
            last -= 1
        weights, count = weights[first * TILES : last * TILES], (last - first) * TILES
        weight = weights.sum() + float32(1e-6)
        total += weight
        planes.fill_planes(pixels[view], cells, means)
        _pool_cells(cells, weights, first, last, sums[0])
        _fill_ladder(cells, means, first, last, ladder)
        for level in range(planes.LEVELS - 1):
            for plane in range(PLANES):
                fine, wide, step = ladder[level, plane], ladder[level + 1, plane], band[plane]
                for k in range(count):
                    step[k] = fine[k] - wide[k]
            _pool(band, weights, count, sums[1 + level])
        for plane in range(PLANES):
            fine, step, summed = ladder[1, plane], band[plane], float32(0)
            for k in range(count):
                summed += weights[k] * fine[k]
            out[plane] += summed
            for k in range(count):
                step[k] = fine[k] - summed / weight
        _pool(band, weights, count, sums[-1])
    red, green = out[RED] / total, out[GREEN] / total
    out[RED], out[GREEN] = green + red, green - red
    out[LIGHTNESS], out[ROUGHNESS] = out[LIGHTNESS] / total, out[ROUGHNESS] / total
    for number in range(_BANDS):
        _normalise(sums[number], float(total), out[PLANES + number * _PER_BAND :])
    return out


def describe(views: Views, measured: Measurements) -> Floats:
    """Return the FEATURES values that a taught head reads."""
    # Towards the limb, texture is squeezed and shading passes for it.
    weights = views.area_mm2 * views.facing * np.sqrt(views.facing)
    # A stem would outweigh any blemish, and it shows in some photos only.
    for mark in measured.marks:
        if mark.kind == "stem":
            _leave_out(weights[mark.view], *views.to_picture(mark))
    features = _describe_peel(views.pixels, weights)
    areas_mm2 = (measured.light_mm2 or 0, measured.severe_mm2 or 0, measured.decay_mm2 or 0)
    # Specks of a few square millimetres are as often noise as not.
    features[_PEEL_FEATURES:] = (
        *(math.log(10 + area_mm2) for area_mm2 in (*areas_mm2, sum(areas_mm2))),
        measured.axis_ratio or 1,
    )
    return features
