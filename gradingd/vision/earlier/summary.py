"""A tile in a few numbers: enough to screen every tile, and the context of the masks."""

import numpy as np
from numba import float32, int64

from gradingd.capture.views import TILES, Floats, Indices
from gradingd.kernel import inlined, kernel, reads, single
from gradingd.vision.planes import CELLS, GREEN, GRID, LIGHTNESS, MARGIN, PLANES, RED

_PER_PLANE = 7
SUMMARY = PLANES * _PER_PLANE + 7
_MEAN, _SPREAD, _DEEPEST = range(3)
_SAMPLES = (TILES // 3) ** 2


@inlined
def searched_tiles(facing: Floats) -> Indices:
    """Return the numbers, row by row, of the tiles that one view searches."""
    tiles, count = np.empty(TILES * TILES, np.int64), 0
    flat = facing.reshape(-1)
    for tile in range(TILES * TILES):
        tiles[count] = tile
        count += flat[tile] > 0
    return tiles[:count]


@inlined
def _weigh(spots: Floats, weights: Floats, means: Floats, spreads: Floats) -> None:
    for plane in range(PLANES):
        total, first, second = single(1e-12), single(0), single(0)
        for k in range(len(weights)):
            value = spots[plane, k]
            total, first = total + weights[k], first + weights[k] * value
            second += weights[k] * value * value
        means[plane] = first / total
        spreads[plane] = np.sqrt(max(second / total - means[plane] ** 2, single(0)))


@inlined
def _peel(means: Floats, facing: Floats) -> Floats:
    """Return each plane's mean over the view, its spread, and its mean where colour is deepest.

    Outlying colours count less. Glare only pales the peel, so its deepest colour is its own.
    """
    spots, count = np.empty((PLANES + 1, _SAMPLES), np.float32), 0
    for y in range(2, TILES, 3):
        for x in range(2, TILES, 3):
            for plane in range(PLANES):
                spots[plane, count] = means[1, plane, MARGIN + y, MARGIN + x]
            spots[PLANES, count] = facing[y, x]
            count += facing[y, x] > 0
    out, weights = np.zeros((3, PLANES), np.float32), spots[PLANES, :count].copy()
    _weigh(spots, weights, out[_MEAN], out[_SPREAD])
    red, green = out[_MEAN, RED], out[_MEAN, GREEN]
    tightness = single(1 / (out[_SPREAD, RED] ** 2 + out[_SPREAD, GREEN] ** 2 + 1e-5))
    for k in range(count):
        deeper = spots[RED, k] + spots[GREEN, k] - red - green
        weights[k] = max(deeper, single(1e-3)) ** 2
    _weigh(spots, weights, out[_DEEPEST], out[_SPREAD])
    for k in range(count):
        off = (spots[RED, k] - red) ** 2 + (spots[GREEN, k] - green) ** 2
        weights[k] = spots[PLANES, k] / (single(1) + off * tightness) ** 2
    _weigh(spots, weights, out[_MEAN], out[_SPREAD])
    return out


@kernel(reads(float32, 3), reads(float32, 4), reads(float32, 2), reads(int64, 1))
def summarise(cells: Floats, means: Floats, facing: Floats, tiles: Indices) -> Floats:
    """Return each tile's contrast with wider and wider surroundings, and the peel's colour."""
    out = np.empty((len(tiles), SUMMARY), np.float32)
    peel = _peel(means, facing)
    fine, coarse = cells.reshape(-1), means.reshape(-1)
    level = PLANES * GRID * GRID
    for k in range(len(tiles)):
        y, x = (tiles[k] // TILES) & (TILES - 1), tiles[k] & (TILES - 1)
        for plane in range(PLANES):
            cell = (plane * CELLS + 2 * y) * CELLS + 2 * x
            a, b, c, d = fine[cell], fine[cell + 1], fine[cell + CELLS], fine[cell + CELLS + 1]
            tile = (a + b + c + d) * single(0.25)
            at, column = (plane * GRID + MARGIN + y) * GRID + MARGIN + x, plane * _PER_PLANE
            out[k, column] = tile - peel[_MEAN, plane]
            out[k, column + 1] = tile - coarse[level + at]
            out[k, column + 2] = tile - coarse[2 * level + at]
            out[k, column + 3] = tile - coarse[3 * level + at]
            out[k, column + 4] = tile - min(a, b, c, d)
            out[k, column + 5] = max(a, b, c, d) - tile
            out[k, column + 6] = peel[_MEAN, plane]
        out[k, SUMMARY - 7] = facing[y, x]
        for plane in (RED, GREEN, LIGHTNESS):
            out[k, SUMMARY - 6 + plane] = peel[_SPREAD, plane]
            out[k, SUMMARY - 3 + plane] = peel[_DEEPEST, plane] - peel[_MEAN, plane]
    return out
