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
_MAX_EDGE_SHARE = 0.004  # of the peel that the views answer for


@kernel(reads(float32, 3))
def unused_edge(area_mm2: Floats) -> int:
    """Return how many tiles can be cut off each side of these views."""
    whole = middle = 0.0
    for view, row in np.ndindex(len(area_mm2), TILES):
        whole += area_mm2[view, row].sum()
        if _EDGE_TILES <= row < TILES - _EDGE_TILES:
            middle += area_mm2[view, row, _EDGE_TILES : TILES - _EDGE_TILES].sum()
    return _EDGE_TILES if whole - middle <= _MAX_EDGE_SHARE * whole else 0


def mask_inputs(views: Views, chosen: Indices, edge: int) -> dict[str, NDArray[Any]]:
    """Return some views' pixels and their tiles' viewing angles, without so many edge tiles."""
    tiles, pixels = slice(edge, TILES - edge), slice(edge * TILE_PX, (TILES - edge) * TILE_PX)
    return {
        "pixels": views.pixels[chosen, :, pixels, pixels],
        "facing": views.facing[chosen, None, tiles, tiles],
    }


@kernel(reads(float32, 4), reads(float32, 3), reads(int64, 1), int64, float64)
def _gather(shares: Floats, facing: Floats, chosen: Indices, edge: int, least: float) -> Records:
    side = TILES - 2 * edge
    if shares.shape != (len(chosen), 1 + len(KINDS), side, side):
        raise ValueError("the mask network's output does not fit the views")
    out, count = np.empty(len(chosen) * side * side, TILE), 0
    for k, y, x in np.ndindex(len(chosen), side, side):
        if shares[k, 0, y, x] <= 1 - least and facing[chosen[k], y + edge, x + edge] > 0:
            tile = out[count]
            tile["view"], tile["row"], tile["column"] = chosen[k], y + edge, x + edge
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
    chosen, edge = np.array(flagged), unused_edge(views.area_mm2)
    shares = network(**mask_inputs(views, chosen, edge))["shares"]
    return _gather(shares, views.facing, chosen, edge, least_cover)
