"""The second step: masks over each tile of a flagged view, and how much of the tile is blemished.

The first five masks are those of Recce et al., section 4.1, with N = 4 over block means. They are
applied at four sizes to every plane. Each tile is first turned so that the limb lies to its right
and below, which lets a network tell limb shading from a blemish without knowing where the tile is.
"""

import numpy as np
from numba import float32, int64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILES, Floats, Indices, Views
from gradingd.kernel import inlined, kernel, reads, single, unsigned
from gradingd.vision import planes
from gradingd.vision.dense import arrange, multiply
from gradingd.vision.network import Network, forward
from gradingd.vision.planes import CELLS, GREEN, GRID, MARGIN, PLANES, RED
from gradingd.vision.summary import SUMMARY, summarise


def paper_masks(n: int) -> Floats:
    """Return the five n×n masks. The paper's index i is the column."""

    def diagonals(size: int) -> tuple[Indices, Indices]:
        j, i = np.indices((size, size))
        return np.sign(i - j), np.sign(size - 1 - i - j)

    j, i = np.indices((n, n))
    third, fourth = diagonals(n // 2)
    fifth = np.block([[-fourth, -third], [third, fourth]])
    halves = [np.where(i < n // 2, 1, -1), np.where(j < n // 2, 1, -1)]
    return np.array([*halves, *diagonals(n), fifth], np.float32)


def _mask_bank() -> Floats:
    """The five masks miss a scratch through the tile's centre, so three more are added."""
    bar = np.outer([-1, 1, 1, -1], np.ones(4))
    saddle = np.outer([1, 1, -1, -1], [1, 1, -1, -1])
    twist = np.outer([0, 1, -1, 0], [0, 1, -1, 0]) * 4
    return (np.array([*paper_masks(4), (bar - bar.T) / 2, saddle, twist]) / 16).astype(np.float32)


MASKS = _mask_bank()
_BANK = arrange(np.kron(np.eye(2), MASKS.reshape(len(MASKS), 16).T))  # two planes at once
SIZES = 4  # of 4, 8, 16 and 32 cells

# A tile's features are its summary, and then the masks.
_RESPONSES = SIZES * PLANES * len(MASKS)
FEATURES = SUMMARY + _RESPONSES
PAPER_FEATURES = tuple(
    SUMMARY + (1 * PLANES + plane) * len(MASKS) + mask
    for plane in (RED, GREEN)
    for mask in range(5)
)

# The columns of a blemished tile: its number over all views, then the share of it under each class.
PLACE, LIGHT, SEVERE, DECAY, STEM = range(5)
_MIN_COVER = 0.06
_BATCH_TILES = 384  # their features stay in the processor's cache


@inlined
def _gather(grid: Floats, corner: int, across: int, down: int, size: int, out: Floats) -> None:
    """Copy 4×4 blocks from each plane of a flat grid, where a plane has `size` values."""
    for plane in range(PLANES):
        for j in range(4):
            for i in range(4):
                at = unsigned(plane * size + corner + j * down + i * across)
                out[plane * 16 + j * 4 + i] = grid[at]


@inlined
def _fill_features(pixels: Pixels, facing: Floats, tiles: Indices, out: Floats) -> None:
    """Write each tile's summary, then every mask at every size on every plane."""
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    planes.fill_planes(pixels, cells, means)
    summary = summarise(cells, means, facing, tiles)
    blocks = np.empty((len(tiles), SIZES, PLANES * 16), np.float32)
    fine, coarse = cells.reshape(-1), means.reshape(planes.LEVELS, -1)
    for k in range(len(tiles)):
        # The outermost tiles lack a ring of cells, and borrow their neighbour's masks.
        y = min(max(tiles[k] // TILES, 1), TILES - 2)
        x = min(max(tiles[k] % TILES, 1), TILES - 2)
        sx, sy = (1 if x >= TILES // 2 else -1), (1 if y >= TILES // 2 else -1)
        upright = abs(2 * x + 1 - TILES) >= abs(2 * y + 1 - TILES)
        for size in range(SIZES):
            width, step = (CELLS, 1) if size == 0 else (GRID, 1 << (size - 1))
            across, down = (sx, sy * width) if upright else (sy * width, sx)
            # Twice the index of the mask's centre, which falls between two values at some sizes.
            if size == 0:
                twice = (4 * y + 1) * width + 4 * x + 1
            else:
                twice = 2 * ((MARGIN + y) * width + MARGIN + x) + (size == 1) * (width + 1)
            corner = (twice - 3 * step * (across + down)) // 2
            if size == 0:
                _gather(fine, corner, across, down, CELLS * CELLS, blocks[k, size])
            else:
                grid = coarse[size - 1]
                _gather(grid, corner, across * step, down * step, GRID * GRID, blocks[k, size])
    responses = multiply(blocks.reshape(-1, 32), _BANK, -np.inf).reshape(len(tiles), _RESPONSES)
    for k in range(len(tiles)):
        for column in range(SUMMARY):
            out[k, column] = summary[k, column]
        for column in range(_RESPONSES):
            out[k, SUMMARY + column] = responses[k, column]


@kernel(reads(uint8, 4), reads(float32, 3), reads(int64, 1))
def _features(pixels: Pixels, facing: Floats, places: Indices) -> Floats:
    out, first = np.empty((len(places), FEATURES), np.float32), 0
    while first < len(places):
        view, last = places[first] // (TILES * TILES), first
        if not 0 <= view < len(pixels):
            raise ValueError("a tile lies outside the views")
        while last < len(places) and places[last] // (TILES * TILES) == view:
            last += 1
        tiles = places[first:last] % (TILES * TILES)
        _fill_features(pixels[view], facing[view], tiles, out[first:last])
        first = last
    return out


@inlined
def share_classes(logits: Floats, out: Floats) -> None:
    """Turn a network's outputs into shares under LIGHT to STEM. The rest is sound."""
    if len(logits) == 2:  # as published: a defect or not, and how severe
        cover, severe = 1 / (1 + np.exp(-logits[0])), 1 / (1 + np.exp(-logits[1]))
        out[LIGHT], out[SEVERE], out[DECAY], out[STEM] = cover * (1 - severe), cover * severe, 0, 0
        return
    total = single(1)
    for kind in range(LIGHT, STEM + 1):
        out[kind] = np.exp(min(logits[kind] - logits[0], single(60)))
        total += out[kind]
    for kind in range(LIGHT, STEM + 1):
        out[kind] /= total


@kernel(reads(uint8, 4), reads(float32, 3), reads(int64, 1), reads(int64, 1), reads(float32, 1))
def _covered(
    pixels: Pixels, facing: Floats, places: Indices, widths: Indices, weights: Floats
) -> tuple[Floats, Floats]:
    out, count = np.empty((len(places), STEM + 1), np.float32), 0
    kept = np.empty((len(places), widths[-2]), np.float32)
    for first in range(0, len(places), _BATCH_TILES):
        batch = places[first : first + _BATCH_TILES]
        logits, hidden = forward(_features(pixels, facing, batch), widths, weights)
        for k in range(len(batch)):
            row = out[count]
            share_classes(logits[k], row)
            if row[LIGHT] + row[SEVERE] + row[DECAY] + row[STEM] >= _MIN_COVER:
                for unit in range(widths[-2]):
                    kept[count, unit] = hidden[k, unit]
                row[PLACE], count = batch[k], count + 1
    return out[:count], kept[:count]


def sees_stems(network: Network) -> bool:
    """Tell whether a mask network has a class for the stem. The published one has none."""
    return bool(network.widths[-1] > 2)


def apply_masks(views: Views, places: Indices, network: Network) -> tuple[Floats, Floats]:
    """Return, for each of these tiles that is not sound, its row and the last hidden layer."""
    return _covered(views.pixels, views.facing, places, network.widths, network.weights)


def tile_features(views: Views, view: int, tiles: Indices) -> Floats:
    """Return the features of some of a view's tiles, which are numbered row by row."""
    return _features(views.pixels, views.facing, view * TILES * TILES + tiles)
