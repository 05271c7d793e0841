"""A view as four planes, at several scales. Stored models read these, so they cannot change.

A cell is 2×2 pixels and a tile is 2×2 cells. Red and green are shares of R + G + B, which takes
the lighting out of them (Recce et al., section 3).
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import SIDE_PX, TILES, Floats
from gradingd.kernel import inlined, kernel, reads, single, writes

RED, GREEN, LIGHTNESS, ROUGHNESS = range(4)
PLANES = 4
CELLS = SIDE_PX // 2  # along one side

# Means over squares of 2, 4, 8 and 16 cells, on the grid of tiles with a margin all round. The
# first is centred on a tile's upper left corner, and the others on the tile.
LEVELS = 4
MARGIN = 8
GRID = TILES + 2 * MARGIN

CELLS_SHAPE = (PLANES, CELLS, CELLS)
MEANS_SHAPE = (LEVELS, PLANES, GRID, GRID)


@inlined
def colour(red: float, green: float, blue: float) -> tuple[float, float, float]:
    """Return the red share, green share and lightness of a colour of 0 to 255."""
    # The offset keeps the noise of nearly black pixels from becoming colour.
    total = red + green + blue + single(18)
    root = np.sqrt(np.sqrt(total * single(1 / 300)))
    share = single(1) / total
    # 2 (x^¼ − x^−¼) is within 6% of log x over this range, and unlike log it vectorises.
    lightness = single(2) * (root - single(1) / root)
    return (red + single(6)) * share, (green + single(6)) * share, lightness


@inlined
def _fill_cells(pixels: Pixels, cells: Floats) -> None:
    # A uint16 holds two neighbouring pixels, so that every load is a plain vector.
    pairs = pixels.reshape(-1).view(np.uint16)
    out = cells.reshape(-1)
    plane, size = SIDE_PX * CELLS, CELLS * CELLS
    for y in range(CELLS):
        for x in range(CELLS):
            at, cell = 2 * y * CELLS + x, y * CELLS + x
            r0, r1 = pairs[at], pairs[at + CELLS]
            g0, g1 = pairs[plane + at], pairs[plane + at + CELLS]
            b0, b1 = pairs[2 * plane + at], pairs[2 * plane + at + CELLS]
            red = single(np.int32((r0 & 255) + (r0 >> 8) + (r1 & 255) + (r1 >> 8)))
            green = single(np.int32((g0 & 255) + (g0 >> 8) + (g1 & 255) + (g1 >> 8)))
            blue = single(np.int32((b0 & 255) + (b0 >> 8) + (b1 & 255) + (b1 >> 8)))
            falling = (r0 & 255) + (g0 & 255) + (b0 & 255) - (r1 >> 8) - (g1 >> 8) - (b1 >> 8)
            rising = (r1 & 255) + (g1 & 255) + (b1 & 255) - (r0 >> 8) - (g0 >> 8) - (b0 >> 8)
            steps = abs(single(np.int32(falling))) + abs(single(np.int32(rising)))
            quarter = single(0.25)
            shares = colour(red * quarter, green * quarter, blue * quarter)
            out[RED * size + cell] = shares[0]
            out[GREEN * size + cell] = shares[1]
            out[LIGHTNESS * size + cell] = shares[2]
            out[ROUGHNESS * size + cell] = np.sqrt(steps / (red + green + blue + single(72)))


@inlined
def _fill_corners(cells: Floats, out: Floats) -> None:
    """Average the four cells around each tile corner, and repeat the edges into the margin."""
    for plane in range(PLANES):
        for y in range(GRID):
            upper = cells[plane, min(max(2 * (y - MARGIN) - 1, 0), CELLS - 1)]
            lower = cells[plane, min(max(2 * (y - MARGIN), 0), CELLS - 1)]
            row = out[plane, y]
            for x in range(1, TILES):
                four = upper[2 * x - 1] + upper[2 * x] + lower[2 * x - 1] + lower[2 * x]
                row[MARGIN + x] = four * single(0.25)
            left = (upper[0] + lower[0]) * single(0.5)
            right = (upper[CELLS - 1] + lower[CELLS - 1]) * single(0.5)
            row[MARGIN] = left
            for x in range(MARGIN):
                row[x], row[MARGIN + TILES + x] = left, right


@inlined
def _widen(fine: Floats, coarse: Floats, before: int, after: int) -> None:
    """Average four diagonal neighbours. Rows run into each other only deep in the margin."""
    start, span = before * (GRID + 1), before + after
    count = len(fine) - span * (GRID + 1)
    a, b, c, d = fine, fine[span:], fine[span * GRID :], fine[span * (GRID + 1) :]
    out = coarse[start:]
    for k in range(count):
        out[k] = (a[k] + b[k] + c[k] + d[k]) * single(0.25)
    coarse[:start] = 0
    out[count:] = 0


@kernel(reads(uint8, 3), writes(float32, 3), writes(float32, 4))
def fill_planes(pixels: Pixels, cells: Floats, means: Floats) -> None:
    """Fill arrays of CELLS_SHAPE and MEANS_SHAPE from one view's pixels."""
    _fill_cells(pixels, cells)
    _fill_corners(cells, means[0])
    flat = means.reshape(LEVELS, -1)
    _widen(flat[0], flat[1], 0, 1)
    _widen(flat[1], flat[2], 1, 1)
    _widen(flat[2], flat[3], 2, 2)


class Planes(NamedTuple):
    """Those two arrays for each of several views."""

    cells: Floats
    means: Floats


def planes_of(pixels: Pixels) -> Planes:
    """Return the planes of these views' pixels."""
    cells = np.empty((len(pixels), *CELLS_SHAPE), np.float32)
    means = np.empty((len(pixels), *MEANS_SHAPE), np.float32)
    for view in range(len(pixels)):
        fill_planes(pixels[view], cells[view], means[view])
    return Planes(cells, means)
