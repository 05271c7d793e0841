"""Recce et al., section 4.1: five masks on red and on green, and a network on their responses.

The masks have N = 4, over block means. Each is first turned so that the limb lies to its right and
below, which lets the network tell limb shading from a blemish without knowing where the tile is.
"""

import numpy as np
from scipy.special import expit

from gradingd.capture.views import TILES, Floats, Indices, Records, Views
from gradingd.network import Network
from gradingd.vision.papers.regions import Regions
from gradingd.vision.planes import GREEN, MARGIN, planes_of
from gradingd.vision.tiles import KINDS, LIGHT, SEVERE, TILE

N = 4
Places = tuple[Indices, ...]  # the views, rows and columns of some tiles


def five_masks(n: int) -> Floats:
    """Return M1 to M5, each n×n. The paper's index i is the column."""

    def diagonals(size: int) -> tuple[Indices, Indices]:
        j, i = np.indices((size, size))
        return np.sign(i - j), np.sign(size - 1 - i - j)

    j, i = np.indices((n, n))
    third, fourth = diagonals(n // 2)
    fifth = np.block([[-fourth, -third], [third, fourth]])
    halves = [np.where(i < n // 2, 1, -1), np.where(j < n // 2, 1, -1)]
    return np.array([*halves, *diagonals(n), fifth], np.float32)


MASKS = five_masks(N)


def block_places(pitch: int, origin: float, step: int) -> Indices:
    """Return rows × columns × (y, x) × N²: where on a grid each tile's turned mask reads.

    Tiles lie `pitch` apart on the grid from `origin` on, and a mask's blocks `step` apart.
    """
    # The outermost tiles lack a ring of peel, and borrow their neighbour's masks.
    tiles = np.indices((TILES, TILES)).clip(1, TILES - 2)[..., None]
    outwards = tiles - (TILES - 1) / 2
    blocks = np.indices((N, N)).reshape(2, 1, 1, -1) - (N - 1) / 2
    turned = np.where(abs(outwards[1]) >= abs(outwards[0]), blocks, blocks[::-1])
    places = origin + pitch * tiles + step * np.sign(outwards) * turned
    return np.asarray(np.moveaxis(places, 0, 2), np.intp)


def respond(grids: Floats, blocks: Indices, masks: Floats, places: Places) -> Floats:
    """Return a row of each plane's responses I = Σ x m / N², from views × planes × grid."""
    view, row, column = places
    y, x = blocks[row, column].swapaxes(0, 1)
    values = grids[view[:, None], :, y, x].swapaxes(1, 2).reshape(-1, N * N)
    responses = values @ masks.reshape(len(masks), -1).T / N**2
    return np.asarray(responses.reshape(len(view), grids.shape[1] * len(masks)), np.float32)


BLOCKS = block_places(1, MARGIN + 0.5, 1)  # among the finest means, which lie on tiles' corners


def searched(views: Views, chosen: tuple[int, ...]) -> Places:
    """Return the tiles that these views search."""
    return np.nonzero(views.facing * np.isin(range(views.count), chosen)[:, None, None])


def mask_inputs(views: Views, places: Places) -> Floats:
    """Return the ten inputs of each tile: the five masks on red, then on green."""
    return respond(planes_of(views.pixels).means[:, 0, : GREEN + 1], BLOCKS, MASKS, places)


def as_tiles(places: Places, shares: Floats) -> Records:
    """Return tiles as the cascade's records, given their shares under the first KINDS."""
    if np.isnan(shares).any():  # it would pass for sound peel
        raise ValueError("the mask network gave no number")
    tiles = np.zeros(len(shares), TILE)
    tiles["view"], tiles["row"], tiles["column"] = places
    tiles["shares"][:, : shares.shape[1]] = shares
    return tiles


def find_tiles(
    network: Network, least_cover: float, clear_cover: float, views: Views, flagged: tuple[int, ...]
) -> Records:
    """Return the blemished tiles. The two outputs are for a defect, and for how severe it is."""
    places = searched(views, flagged)
    defect, severe = expit(network(responses=mask_inputs(views, places))["logits"]).T
    shares = np.zeros((len(defect), len(KINDS)), np.float32)
    shares[:, LIGHT], shares[:, SEVERE] = defect * (1 - severe), defect * severe
    # Faint tiles only add to a region that has a clear one.
    regions = Regions(views, as_tiles(places, shares)[defect >= least_cover])
    return regions.tiles.compress(regions.most(regions.cover)[regions.owners] >= clear_cover)
