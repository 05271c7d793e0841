"""The second step: a convolutional network, whose learnt masks say what covers each tile."""

from typing import Any

import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray

from gradingd.capture.views import TILE_PX, TILES, Floats, Indices, Records, Views
from gradingd.kernel import kernel, reads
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
        for column in range(TILES):
            rows[row] += area_mm2[view, row, column]
            columns[column] += area_mm2[view, row, column]
    needed, middle = (1 - _MAX_EDGE_SHARE) * rows.sum(), slice(_EDGE_TILES, TILES - _EDGE_TILES)
    top = _EDGE_TILES if rows[middle].sum() >= needed else 0
    left = _EDGE_TILES if columns[middle].sum() >= needed else 0
    return top, left


def mask_inputs(views: Views, chosen: Indices, top: int, left: int) -> dict[str, NDArray[Any]]:
    """Return some views' pixels and their tiles' viewing angles, without so many edge tiles."""
    rows, columns = (slice(edge, TILES - edge) for edge in (top, left))
    y, x = (slice(edge * TILE_PX, (TILES - edge) * TILE_PX) for edge in (top, left))
    return {
        "pixels": views.pixels[chosen, :, y, x],
        "facing": views.facing[chosen, None, rows, columns],
    }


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
    shares = network(**mask_inputs(views, chosen, *edges))["shares"]
    return _gather(shares, views.facing, chosen, *edges, least_cover)
