"""The second step: masks over each tile of a flagged view, and how much of the tile is blemished.

The first five masks are those of Recce et al., section 4.1, with N = 4 over block means. They are
applied at four sizes to every plane. Each tile is first turned so that the limb lies to its right
and below, which lets a network tell limb shading from a blemish without knowing where the tile is.
"""

import numpy as np
from numba import float32, int64, uint8

from gradingd.capture import Pixels
from gradingd.vision import planes
from gradingd.vision.kernel import inlined, kernel, reads, writes
from gradingd.vision.network import Network, forward
from gradingd.vision.planes import CELLS, GREEN, GRID, LIGHTNESS, MARGIN, PLANES, RED
from gradingd.vision.views import TILES, Floats, Indices, Views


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
    return np.array([*paper_masks(4), (bar - bar.T) / 2, saddle, twist], np.float32) / 16


MASKS = _mask_bank()
_BANK = np.ascontiguousarray(MASKS.reshape(len(MASKS), 16).T)
SIZES = 4  # of 4, 8, 16 and 32 cells

# A tile's features are a summary, which the screening network reads too, and then the masks.
_PER_PLANE = 7
SUMMARY = PLANES * _PER_PLANE + 4
_RESPONSES = SIZES * PLANES * len(MASKS)
FEATURES = SUMMARY + _RESPONSES
PAPER_FEATURES = tuple(
    SUMMARY + (1 * PLANES + plane) * len(MASKS) + mask
    for plane in (RED, GREEN)
    for mask in range(5)
)

# The columns of a blemished tile: its number over all views, then the share of it under each class.
PLACE, LIGHT, SEVERE, DECAY, STEM = range(5)
MIN_COVER = 0.08


@inlined
def _searched_tiles(facing: Floats) -> Indices:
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
        for y in range(1, TILES, 2):
            for x in range(1, TILES, 2):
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
def _summarise(cells: Floats, means: Floats, facing: Floats, tiles: Indices) -> Floats:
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


@inlined
def _gather(grid: Floats, corner: int, across: int, down: int, size: int, out: Floats) -> None:
    """Copy 4×4 blocks from each plane of a flat grid, where a plane has `size` values."""
    for plane in range(PLANES):
        for j in range(4):
            for i in range(4):
                at = np.uint64(plane * size + corner + j * down + i * across)
                out[plane * 16 + j * 4 + i] = grid[at]


@kernel(reads(float32, 3), reads(float32, 4), reads(int64, 1), reads(float32, 2))
def _with_masks(cells: Floats, means: Floats, tiles: Indices, summary: Floats) -> Floats:
    """Return whole rows of features: the summary, then every mask at every size on every plane."""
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
    responses = np.dot(blocks.reshape(-1, 16), _BANK).reshape(len(tiles), _RESPONSES)
    out = np.empty((len(tiles), FEATURES), np.float32)
    for k in range(len(tiles)):
        for column in range(SUMMARY):
            out[k, column] = summary[k, column]
        for column in range(_RESPONSES):
            out[k, SUMMARY + column] = responses[k, column]
    return out


@kernel(reads(float32, 2), writes(float32, 2))
def cover(logits: Floats, out: Floats) -> None:
    """Turn the mask network's outputs into the share of each tile under each class."""
    for k in range(len(logits)):
        if logits.shape[1] == 2:  # as published: a defect or not, and how severe
            defect, severe = 1 / (1 + np.exp(-logits[k, 0])), 1 / (1 + np.exp(-logits[k, 1]))
            out[k, LIGHT], out[k, SEVERE] = defect * (1 - severe), defect * severe
            out[k, DECAY] = out[k, STEM] = 0
        else:
            total = float32(1)
            for kind in range(LIGHT, STEM + 1):
                out[k, kind] = np.exp(min(logits[k, kind] - logits[k, 0], float32(60)))
                total += out[k, kind]
            for kind in range(LIGHT, STEM + 1):
                out[k, kind] /= total


@kernel(
    reads(uint8, 4),
    reads(float32, 3),
    reads(int64, 1),
    *(reads(int64, 1), reads(float32, 1)) * 2,
)
def _search(
    pixels: Pixels,
    facing: Floats,
    flagged: Indices,
    screen_widths: Indices,
    screen_weights: Floats,
    widths: Indices,
    weights: Floats,
) -> Floats:
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    found, count = np.empty((len(flagged) * TILES * TILES, STEM + 1), np.float32), 0
    for view in flagged:
        planes.fill_planes(pixels[view], cells, means)
        tiles = _searched_tiles(facing[view])
        summary = _summarise(cells, means, facing[view], tiles)
        if len(screen_widths):
            suspicion, kept = forward(summary, screen_widths, screen_weights), 0
            for k in range(len(tiles)):
                if suspicion[k, 0] > 0:
                    tiles[kept] = tiles[k]
                    for column in range(SUMMARY):
                        summary[kept, column] = summary[k, column]
                    kept += 1
            tiles = tiles[:kept]
        rows = found[count : count + len(tiles)]
        cover(forward(_with_masks(cells, means, tiles, summary), widths, weights), rows)
        for k in range(len(tiles)):
            if rows[k, LIGHT] + rows[k, SEVERE] + rows[k, DECAY] + rows[k, STEM] >= MIN_COVER:
                for kind in range(LIGHT, STEM + 1):
                    found[count, kind] = rows[k, kind]
                found[count, PLACE] = view * TILES * TILES + tiles[k]
                count += 1
    return found[:count]


_NO_SCREEN = Network(np.empty(0, np.int64), np.empty(0, np.float32))


def blemished_tiles(
    views: Views, flagged: tuple[int, ...], screen: Network | None, network: Network
) -> Floats:
    """Return a row (PLACE, LIGHT, SEVERE, DECAY, STEM) for each tile that is not sound."""
    if not all(0 <= view < views.count for view in flagged):
        raise ValueError(f"there is no view for each of {flagged}")
    screen = screen or _NO_SCREEN
    nets = (screen.widths, screen.weights, network.widths, network.weights)
    return _search(views.pixels, views.facing, np.array(flagged, np.int64), *nets)


def tile_features(views: Views, view: int, tiles: Indices) -> Floats:
    """Return the features of some of a view's tiles, which are numbered row by row."""
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    planes.fill_planes(views.pixels[view], cells, means)
    return _with_masks(cells, means, tiles, _summarise(cells, means, views.facing[view], tiles))
