"""What a taught model's quality score is made from: the colour and texture of the peel.

Hue, saturation, lightness and roughness are each split into bands, from the grain of the oil
glands to patches as large as the fruit. Each band is pooled over the peel in several powers. Low
powers tell what the peel is like everywhere, and high powers what its worst spot is like. How two
planes rise and fall together tells a stain from a shadow, and how texture goes with the broad
patches tells mould from glare. Nothing depends on where a spot lies, or on the number of views.
"""

import math

import numpy as np
from numba import float32, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILE_PX, TILES, Floats, Indices, Views
from gradingd.fruit import Measurements
from gradingd.kernel import inlined, kernel, reads, writes
from gradingd.vision import planes
from gradingd.vision.planes import CELLS, GREEN, LIGHTNESS, MARGIN, PLANES, RED, ROUGHNESS

_BANDS = 5
_POWERS = 5  # the root of the size, then the square and the fourth power of each sign
_PAIRS = PLANES * (PLANES - 1) // 2
_PER_BAND = PLANES * _POWERS + _PAIRS
_PEEL_FEATURES = PLANES + _BANDS * _PER_BAND
_QUADRANTS = 4 * _PAIRS  # of a band: each pair of planes, with each above or below its surroundings
_FIRST_QUADRANT = _PEEL_FEATURES + 5  # after four areas and the axis ratio
_FIRST_CROSSED = _FIRST_QUADRANT + _BANDS * _QUADRANTS
_CROSSED = 4 * PLANES * PLANES  # the same for each plane of the second band with each of the last
_GREEN_SHARE = _FIRST_CROSSED + _CROSSED
FEATURES = _GREEN_SHARE + 4  # then the count of defects, the colour index and the diameter
LOOK = np.arange(_GREEN_SHARE + 1)  # without those, since size is no sign of quality
COLOUR = np.r_[RED, GREEN]
GRAIN = np.arange(PLANES, PLANES + PLANES * _POWERS, _POWERS)  # the finest band, all over the peel
# What a packer may set a limit on: the peel's mean colour and coarseness, and the measurements.
LIMITED = np.r_[COLOUR, ROUGHNESS, _PEEL_FEATURES:_FIRST_QUADRANT, _GREEN_SHARE:FEATURES]
# A difference that is too small to mean anything. Mean colour is finer, and area coarser.
RESOLUTION = np.full(FEATURES, 0.01)
RESOLUTION[:PLANES], RESOLUTION[_PEEL_FEATURES : _PEEL_FEATURES + 4] = 0.002, 0.2

_STEM_RIM_PX = 6
_FLOOR = 2e-4  # far below sensor noise; it keeps the logarithms finite
_QUADRANT_FLOOR = 0.01


def _colourless() -> Indices:
    """Return the features of lightness and roughness alone: the last planes and the last pair."""
    peel = np.arange(PLANES, _PEEL_FEATURES).reshape(_BANDS, _PER_BAND)
    quadrants = np.arange(_FIRST_QUADRANT, _FIRST_CROSSED).reshape(_BANDS, _PAIRS, 4)
    crossed = np.arange(_FIRST_CROSSED, _GREEN_SHARE).reshape(PLANES, PLANES, 4)
    powers = peel[:, LIGHTNESS * _POWERS : PLANES * _POWERS]
    parts = LIGHTNESS, ROUGHNESS, powers, peel[:, -1], quadrants[:, -1]
    return np.concatenate([*parts, crossed[LIGHTNESS:, LIGHTNESS:]], axis=None)


COLOURLESS = _colourless()


@inlined
def _pool_powers(values: Floats, weights: Floats, roots: Floats, sums: Floats) -> None:
    """Add one plane's weighted powers to the sums, and leave its signed roots."""
    total = above2 = below2 = above4 = below4 = float32(0)
    for k in range(len(roots)):
        above, below = max(values[k], float32(0)), min(values[k], float32(0))
        root = np.sqrt(above - below)
        total, roots[k] = total + weights[k] * root, np.copysign(root, values[k])
        above, below = above * above, below * below
        above2, above4 = above2 + weights[k] * above, above4 + weights[k] * above * above
        below2, below4 = below2 + weights[k] * below, below4 + weights[k] * below * below
    for power, summed in enumerate((total, above2, below2, above4, below4)):
        sums[power] += summed


@inlined
def _pool_pair(one: Floats, other: Floats, weights: Floats, quadrants: Floats) -> float:
    """Add two planes' products of roots to their quadrants. Return the sum of plain products."""
    both = first = second = neither = plain = float32(0)
    for k in range(len(one)):
        up, down = weights[k] * max(one[k], float32(0)), weights[k] * min(one[k], float32(0))
        above, below = max(other[k], float32(0)), min(other[k], float32(0))
        both, first = both + up * above, first - up * below
        second, neither = second - down * above, neither + down * below
        product = one[k] * other[k]
        plain += weights[k] * product * abs(product)
    for quadrant, summed in enumerate((both, first, second, neither)):
        quadrants[quadrant] += summed
    return float(plain)


@inlined
def _pool(band: Floats, weights: Floats, count: int, sums: Floats) -> Floats:
    """Add a band's powers, its pairs' products and their quadrants. Return its signed roots."""
    hue, saturation = band[GREEN], band[RED]
    for k in range(count):
        hue[k], saturation[k] = hue[k] - saturation[k], hue[k] + saturation[k]
    roots, pair = np.empty((PLANES, count), np.float32), 0
    for plane in range(PLANES):
        _pool_powers(band[plane], weights, roots[plane], sums[plane * _POWERS :])
        for other in range(plane):
            product = _pool_pair(roots[plane], roots[other], weights, sums[_PER_BAND + 4 * pair :])
            sums[PLANES * _POWERS + pair] += product
            pair += 1
    return roots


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
def _joint_size(one: Floats, other: Floats, total: float) -> float:
    """Return the product of two planes' root mean squares, given the sums of their powers."""
    return float(np.sqrt((one[1] + one[2]) * (other[1] + other[2])) / total + _FLOOR**2)


@inlined
def _normalise_pair(sums: Floats, size: float, total: float, out: Floats) -> None:
    for quadrant in range(4):
        out[quadrant] = np.log(sums[quadrant] / (total * np.sqrt(size)) + _QUADRANT_FLOOR)


@inlined
def _normalise(sums: Floats, total: float, out: Floats, quadrants: Floats) -> None:
    """Turn a band's sums into log power means, correlations and the quadrants' log shares."""
    pair = 0
    for at in range(0, PLANES * _POWERS, _POWERS):
        for power, exponent in enumerate((2.0, 0.5, 0.5, 0.25, 0.25)):
            out[at + power] = np.log((sums[at + power] / total) ** exponent + _FLOOR)
        for other in range(0, at, _POWERS):
            size = _joint_size(sums[at:], sums[other:], total)
            out[PLANES * _POWERS + pair] = sums[PLANES * _POWERS + pair] / (total * size)
            _normalise_pair(sums[_PER_BAND + 4 * pair :], size, total, quadrants[4 * pair :])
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
    sums = np.zeros((_BANDS, _PER_BAND + _QUADRANTS), np.float32)
    crossed = np.zeros((PLANES, PLANES, 4), np.float32)
    out, total = np.zeros(FEATURES, np.float32), float32(1e-6)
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
        roots = []
        for level in range(planes.LEVELS - 1):
            for plane in range(PLANES):
                fine, wide, step = ladder[level, plane], ladder[level + 1, plane], band[plane]
                for k in range(count):
                    step[k] = fine[k] - wide[k]
            roots.append(_pool(band, weights, count, sums[1 + level]))
        for plane in range(PLANES):
            fine, step, summed = ladder[1, plane], band[plane], float32(0)
            for k in range(count):
                summed += weights[k] * fine[k]
            out[plane] += summed
            for k in range(count):
                step[k] = fine[k] - summed / weight
        broad = _pool(band, weights, count, sums[-1])
        for one, other in np.ndindex(PLANES, PLANES):
            _pool_pair(roots[0][one], broad[other], weights, crossed[one, other])
    red, green = out[RED] / total, out[GREEN] / total
    out[RED], out[GREEN] = green + red, green - red
    out[LIGHTNESS], out[ROUGHNESS] = out[LIGHTNESS] / total, out[ROUGHNESS] / total
    for number in range(_BANDS):
        quadrants = out[_FIRST_QUADRANT + number * _QUADRANTS :]
        _normalise(sums[number], float(total), out[PLANES + number * _PER_BAND :], quadrants)
    for one, other in np.ndindex(PLANES, PLANES):
        size = _joint_size(sums[1, one * _POWERS :], sums[-1, other * _POWERS :], float(total))
        at = _FIRST_CROSSED + 4 * (one * PLANES + other)
        _normalise_pair(crossed[one, other], size, float(total), out[at:])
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
    features[_PEEL_FEATURES:_FIRST_QUADRANT] = (
        *(math.log(10 + area_mm2) for area_mm2 in (*areas_mm2, sum(areas_mm2))),
        measured.axis_ratio or 1,
    )
    features[_GREEN_SHARE:] = (
        (measured.green_pct or 0) / 100,
        measured.defect_count or 0,
        measured.colour_index or 0,
        measured.diameter_mm or 0,
    )
    return features
