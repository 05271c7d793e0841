"""The second step: a convolutional network, whose learnt masks say what covers each tile."""

import numpy as np
from numba import float32, float64, int64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILE_PX, TILES, Floats, Indices, Records, Views
from gradingd.kernel import kernel, reads, single
from gradingd.network import Network
from gradingd.vision.tiles import KINDS, TILE

# Views that share the peel answer only for their middles, so their edges need not be looked at.
_EDGE_TILES = 4
_MAX_EDGE_SHARE = 0.003  # of the peel that the views answer for, along either axis


@kernel(reads(float32, 3))
def unused_edges(area_mm2: Floats) -> tuple[int, int]:
    """Return how many rows, and how many columns, of tiles can be cut off each side of views."""
    rows, columns = np.zeros(TILES, np.float32), np.zeros(TILES, np.float32)
    for view, row in np.ndindex(len(area_mm2), TILES):
        tiles_mm2, row_mm2 = area_mm2[view, row], single(0)
        for column in range(TILES):
            row_mm2 += tiles_mm2[column]
            columns[column] += tiles_mm2[column]
        rows[row] += row_mm2
    needed, middle = (1 - _MAX_EDGE_SHARE) * rows.sum(), slice(_EDGE_TILES, TILES - _EDGE_TILES)
    top = _EDGE_TILES if rows[middle].sum() >= needed else 0
    left = _EDGE_TILES if columns[middle].sum() >= needed else 0
    return top, left


@kernel(reads(uint8, 4), reads(int64, 1), int64, int64)
def _centre(pixels: Pixels, chosen: Indices, top_px: int, left_px: int) -> tuple[Floats, Floats]:
    height, width = pixels.shape[2] - 2 * top_px, pixels.shape[3] - 2 * left_px
    deviations = np.empty((len(chosen), 3, height, width), np.float32)
    colour = np.empty((len(chosen), 3, 1, 1), np.float32)
    for k, channel in np.ndindex(len(chosen), 3):
        plane, total = pixels[chosen[k], channel], np.int32(0)
        for y in range(height):
            row = plane[top_px + y][left_px:]
            for x in range(width):
                total = np.int32(total + row[x])
        colour[k, channel, 0, 0] = mean = single(total / (height * width))
        for y in range(height):
            row, out = plane[top_px + y][left_px:], deviations[k, channel, y]
            for x in range(width):
                out[x] = single(row[x]) - mean
    return deviations, colour


def mask_inputs(pixels: Pixels, chosen: Indices, top: int, left: int) -> dict[str, Floats]:
    """Return some views' mean colours and their pixels less those, without so many edge tiles."""
    deviations, colour = _centre(pixels, chosen, top * TILE_PX, left * TILE_PX)
    return {"deviations": deviations, "colour": colour}


@kernel(reads(float32, 4), reads(float32, 3), reads(int64, 1), int64, int64, float64)
def _gather(
    shares: Floats, facing: Floats, chosen: Indices, top: int, left: int, least: float
) -> Records:
    rows, columns = TILES - 2 * top, TILES - 2 * left
    if shares.shape != (len(chosen), 1 + len(KINDS), rows, columns):
        raise ValueError("the mask network's output does not fit the views")
    out, count = np.empty(len(chosen) * rows * columns, TILE), 0
    for k, y, x in np.ndindex(len(chosen), rows, columns):
        if shares[k, 0, y, x] <= 1 - least and facing[chosen[k], y + top, x + left] > 0:
            tile = out[count]
            tile["view"], tile["row"], tile["column"] = chosen[k], y + top, x + left
            for kind in range(len(KINDS)):
                tile["shares"][kind] = shares[k, 1 + kind, y, x]
            count += 1
        elif np.isnan(shares[k, 0, y, x]):
            raise ValueError("the mask network gave no number")
    return out[:count]


def find_tiles(
    network: Network, least_cover: float, views: Views, flagged: tuple[int, ...]
) -> Records:
    """Return the tiles of the flagged views that are not sound."""
    chosen, edges = np.array(flagged), unused_edges(views.area_mm2)
    shares = network(**mask_inputs(views.pixels, chosen, *edges))["shares"]
    return _gather(shares, views.facing, chosen, *edges, least_cover)
