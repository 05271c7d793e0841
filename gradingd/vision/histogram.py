"""The first step: colour histograms, by which a small network clears the sound views.

A camera can give a whole fruit almost any colour, so these are histograms of differences: of each
tile from the peel around it, in lightness, hue and pallor, at three scales. Sound peel gives narrow
humps, and a blemish puts a tail on some of them.
"""

import numpy as np
from numba import float32, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import SIDE_PX, TILE_PX, TILES, Floats, Views
from gradingd.kernel import inlined, kernel, reads, single
from gradingd.network import Network

PLANES = ("lightness", "hue", "pallor")
SCALES = ("tile", "patch", "view")  # 2 mm against 7, 7 mm against 17, and 7 mm against the view
# Each plane at each scale, and then the darkest and the lightest quarter of each tile.
HISTOGRAMS = len(PLANES) * len(SCALES) + 2
BINS = 32
# Bins are even in the signed root of a difference. These differences fall in the outermost ones.
WIDEST = np.array([0.4, 0.12, 0.12, 0.3, 0.1, 0.1, 0.8, 0.3, 0.3, 0.6, 0.6], np.float32)

_MARGIN = 3
_GRID = TILES + 2 * _MARGIN
_DARKEST, _LIGHTEST = len(PLANES), len(PLANES) + 1


@inlined
def _fill_row(pixels: Pixels, row: int, sums: Floats, out: Floats) -> None:
    """Write the planes of one row of tiles, and the lightness of their extreme quarters."""
    for channel, half in np.ndindex(3, 2):
        # A uint16 holds two neighbouring pixels, so that every load is a plain vector.
        upper = pixels[channel, TILE_PX * row + 2 * half].view(np.uint16)
        lower = pixels[channel, TILE_PX * row + 2 * half + 1].view(np.uint16)
        for x in range(SIDE_PX // 2):
            four = (upper[x] & 255) + (upper[x] >> 8) + (lower[x] & 255) + (lower[x] >> 8)
            sums[channel, half, x] = np.int32(four)
    start = (row + _MARGIN) * _GRID + _MARGIN
    for x in range(TILES):
        left, right = 2 * x, 2 * x + 1
        a, b = sums[0, 0, left] + sums[1, 0, left], sums[0, 0, right] + sums[1, 0, right]
        c, d = sums[0, 1, left] + sums[1, 1, left], sums[0, 1, right] + sums[1, 1, right]
        green = sums[1, 0, left] + sums[1, 0, right] + sums[1, 1, left] + sums[1, 1, right]
        blue = sums[2, 0, left] + sums[2, 0, right] + sums[2, 1, left] + sums[2, 1, right]
        level = a + b + c + d + single(100)  # the offset keeps dark noise from becoming colour
        out[0, start + x], out[1, start + x], out[2, start + x] = level, green / level, blue / level
        out[_DARKEST, start + x] = single(4) * min(min(a, b), min(c, d)) + single(100)
        out[_LIGHTEST, start + x] = single(4) * max(max(a, b), max(c, d)) + single(100)
    for plane, x in np.ndindex(len(PLANES), _MARGIN):
        out[plane, start - 1 - x] = out[plane, start]
        out[plane, start + TILES + x] = out[plane, start + TILES - 1]


@inlined
def _smooth(values: Floats, step: int, scratch: Floats, out: Floats) -> None:
    """Average 3×3 values that lie `step` apart. Rows run into each other only in the margin."""
    before, middle, after, across = values, values[step:], values[2 * step :], scratch[step:]
    for k in range(len(values) - 2 * step):
        across[k] = before[k] + middle[k] + after[k]
    pitch = step * _GRID
    before, middle, after, down = scratch, scratch[pitch:], scratch[2 * pitch :], out[pitch:]
    for k in range(len(values) - 2 * pitch):
        down[k] = (before[k] + middle[k] + after[k]) * single(1 / 9)


@inlined
def _find_bins(values: Floats, around: Floats, relative: bool, widest: float, out: Pixels) -> None:
    """Write the bin of each tile's difference from what lies around it."""
    for k in range(len(out)):
        step = (values[k] - around[k]) / (
            widest * (around[k] + single(1) if relative else single(1))
        )
        place = single(BINS / 2) * (single(1) + np.copysign(np.sqrt(abs(step)), step))
        out[k] = np.int32(min(max(place, single(0)), single(BINS - 1)))


@inlined
def _count(bins: Pixels, weights: Floats, out: Floats) -> None:
    """Add each tile's weight to all its bins at once, since neighbours mostly share a bin."""
    for k in range(len(weights)):
        if weights[k] > 0:
            for number in range(HISTOGRAMS):
                out[number, bins[number, k] & (BINS - 1)] += weights[k]


@kernel(reads(uint8, 4), reads(float32, 3))
def _histograms(pixels: Pixels, area_mm2: Floats) -> tuple[Floats, Floats]:
    out = np.zeros((len(pixels), HISTOGRAMS, BINS), np.float32)
    peel = np.zeros((len(pixels), len(PLANES)), np.float32)
    sums, planes = np.empty((3, 2, SIDE_PX // 2), np.float32), np.ones((5, _GRID**2), np.float32)
    grids, bins = np.zeros((5, _GRID**2), np.float32), np.empty((HISTOGRAMS, _GRID**2), np.uint8)
    near, far, whole, scratch, weights = grids[0], grids[1], grids[2], grids[3], grids[4]
    for view in range(len(pixels)):
        first, last = TILES, 0
        for row in range(TILES):
            row_mm2 = single(0)
            for column in range(TILES):
                weights[(row + _MARGIN) * _GRID + _MARGIN + column] = area_mm2[view, row, column]
                row_mm2 += area_mm2[view, row, column]
            if row_mm2 > 0:
                first, last = min(first, row), row + 1
        if not last:
            continue
        for row in range(max(first - _MARGIN, 0), min(last + _MARGIN, TILES)):
            _fill_row(pixels[view], row, sums, planes)
        for plane in range(len(PLANES)):
            top, bottom = planes[plane, _MARGIN * _GRID :], planes[plane, -(_MARGIN + 1) * _GRID :]
            for row in range(_MARGIN):
                above, below = planes[plane, row * _GRID :], bottom[(row + 1) * _GRID :]
                for x in range(_GRID):
                    above[x], below[x] = top[x], bottom[x]
        start, count = (first + _MARGIN) * _GRID, (last - first) * _GRID
        owned = weights[start : start + count]
        # Only these rows and their margins are smoothed.
        band = slice(first * _GRID, (last + 2 * _MARGIN) * _GRID)
        for plane in range(len(PLANES)):
            _smooth(planes[plane][band], 1, scratch, near[band])
            _smooth(near[band], 2, scratch, far[band])
            tile, patch = planes[plane, start:], near[start:]
            total, weight = single(0), single(1e-6)
            for k in range(count):
                total, weight = total + owned[k] * tile[k], weight + owned[k]
            peel[view, plane] = total / weight
            whole[:count] = peel[view, plane]
            for scale, pair in enumerate(((tile, patch), (patch, far[start:]), (patch, whole))):
                at = scale * len(PLANES) + plane
                _find_bins(pair[0], pair[1], plane == 0, WIDEST[at], bins[at, :count])
            for extra in range(2 * (plane == 0)):
                at = HISTOGRAMS - 2 + extra
                _find_bins(
                    planes[_DARKEST + extra, start:], patch, True, WIDEST[at], bins[at, :count]
                )
        _count(bins, owned, out[view])
        peel[view, 0] /= 2 * 255 * TILE_PX**2
    return out, peel


def histogram_inputs(views: Views) -> dict[str, Floats]:
    """Return each view's histograms, in mm² of the peel that it answers for, and mean planes."""
    histograms, peel = _histograms(views.pixels, views.area_mm2)
    return {"histograms": histograms, "peel": peel}


def flag_views(network: Network, sound_below: float, views: Views) -> tuple[int, ...]:
    """Return the views that the histogram network does not clear."""
    inputs = histogram_inputs(views)
    log_odds, levels = network(**inputs)["blemished"].tolist(), inputs["peel"][:, 0].tolist()
    # Only a view that answers for no peel has a level of zero.
    return tuple(
        view for view, odds in enumerate(log_odds) if levels[view] and not odds < sound_below
    )
