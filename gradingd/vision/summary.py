"""A tile in a few numbers: enough to screen every tile, and the context of the masks."""

import numpy as np
from numba import float32, int64

from gradingd.vision.kernel import inlined, kernel, reads
from gradingd.vision.planes import CELLS, GREEN, GRID, LIGHTNESS, MARGIN, PLANES, RED
from gradingd.vision.views import TILES, Floats, Indices

_PER_PLANE = 7
SUMMARY = PLANES * _PER_PLANE + 4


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
def _peel(means: Floats, facing: Floats) -> Floats:
    """Return each plane's mean and spread over the view, with outlying colours counting less."""
    out = np.zeros((2, PLANES), np.float32)
    for sweep in range(2):
        red, green = out[0, RED], out[0, GREEN]
        tightness = float32(sweep / (out[1, RED] ** 2 + out[1, GREEN] ** 2 + 1e-5))
        out[:], total = 0, float32(1e-6)
        for y in range(2, TILES, 3):
            for x in range(2, TILES, 3):
                if facing[y, x] > 0:
                    at = means[1, :, MARGIN + y, MARGIN + x]
                    off = (at[RED] - red) ** 2 + (at[GREEN] - green) ** 2
                    weight = facing[y, x] / (float32(1) + off * tightness) ** 2
                    total += weight
                    for plane in range(PLANES):
                        out[0, plane] += weight * at[plane]
                        out[1, plane] += weight * at[plane] * at[plane]
        for plane in range(PLANES):
            out[0, plane] /= total
            out[1, plane] = np.sqrt(max(out[1, plane] / total - out[0, plane] ** 2, 0.0))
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
            tile = (a + b + c + d) * float32(0.25)
            at, column = (plane * GRID + MARGIN + y) * GRID + MARGIN + x, plane * _PER_PLANE
            out[k, column] = tile - peel[0, plane]
            out[k, column + 1] = tile - coarse[level + at]
            out[k, column + 2] = tile - coarse[2 * level + at]
            out[k, column + 3] = tile - coarse[3 * level + at]
            out[k, column + 4] = tile - min(a, b, c, d)
            out[k, column + 5] = max(a, b, c, d) - tile
            out[k, column + 6] = peel[0, plane]
        out[k, SUMMARY - 4] = facing[y, x]
        for plane in (RED, GREEN, LIGHTNESS):
            out[k, SUMMARY - 3 + plane] = peel[1, plane]
    return out
