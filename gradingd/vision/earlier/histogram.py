"""The first step: colour histograms of a view, and how they depart from a Gaussian.

The normalised red and green are those of Recce et al., section 3. A small blemish hides in them
behind uneven ripeness, so a model may add a third histogram: of how suspect each tile looks to a
screening network. Only suspect tiles then go on to the masks. The worst few are also kept whole,
because no histogram tells a black spot from the blossom end.
"""

import math

import numpy as np
from numba import boolean, float32, int64, uint8
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILES, Floats, Indices, Views
from gradingd.kernel import inlined, kernel, reads, single, unsigned, writes
from gradingd.vision import planes
from gradingd.vision.dense import arrange
from gradingd.vision.network import Network, forward
from gradingd.vision.planes import CELLS, GREEN, LIGHTNESS, RED, ROUGHNESS
from gradingd.vision.summary import SUMMARY, searched_tiles, summarise

BINS = 128
NAMES = ("red", "green", "suspicion")
RANGES = np.array([(0.2, 0.8), (0.15, 0.6), (-6, 14)], np.float32)
_SUSPICION = 2
HISTOGRAMS = len(NAMES)

# Segments end at these distances from the mean, in standard deviations.
SEGMENT_ENDS = np.array([-2.0, -0.7, 0.7, 2.0], np.float32)
SEGMENTS = len(SEGMENT_ENDS) + 1
# The ends of a histogram are given as the depths at which its tails hold these shares.
_TAILS = np.array([0.0005, 0.004, 0.01, 0.04], np.float32)
_PER_HISTOGRAM = SEGMENTS + 2 + 2 * len(_TAILS)
FEATURES = HISTOGRAMS * _PER_HISTOGRAM + 2
PAPER_FEATURES = (*range(SEGMENTS), *range(_PER_HISTOGRAM, _PER_HISTOGRAM + SEGMENTS))

WORST_TILES = 4
WORST_FEATURES = SUMMARY + 2  # a tile's summary, its suspicion and its area
_EVEN_ODDS = 3.0  # about the suspicion at which a tile is as often blemished as not

_GREEN_HUE = 0.11  # (G − R) / (G − B) at a hue of 67°, which glare does not change


@inlined
def _bin(value: float, histogram: int) -> int:
    low, high = RANGES[histogram, 0], RANGES[histogram, 1]
    place = (value - low) * (single(BINS) / (high - low))
    return int(np.int32(min(max(place, single(0)), single(BINS - 1))))


@inlined
def _is_green(red: float, green: float) -> bool:
    blue = single(1) - red - green
    return green > blue and green - red > single(_GREEN_HUE) * (green - blue)


@inlined
def _count_colours(
    cells: Floats, area_mm2: Floats, tiles: Indices, out: Floats
) -> tuple[float, ...]:
    """Add areas to the red and green histograms. Return the green area, and two planes' sums."""
    flat, areas, size = cells.reshape(-1), area_mm2.reshape(-1), CELLS * CELLS
    bins = np.empty((2, size), np.uint8)
    red, green = flat[RED * size :], flat[GREEN * size :]
    for cell in range(size):
        bins[0, cell], bins[1, cell] = _bin(red[cell], RED), _bin(green[cell], GREEN)
    # Neighbours mostly share a bin; a histogram for each corner keeps them from waiting in turn.
    counts = np.zeros((4, 2, BINS), np.float32)
    green_mm2 = lightness = roughness = single(0)
    for tile in tiles:
        weight, first = areas[tile] * single(0.25), 2 * (tile // TILES * CELLS + tile % TILES)
        if weight > 0:
            for corner in range(4):
                cell = unsigned(first + corner // 2 * CELLS + corner % 2)
                counts[corner, 0, bins[0, cell]] += weight
                counts[corner, 1, bins[1, cell]] += weight
            green_mm2 += areas[tile] * _is_green(red[first], green[first])
            lightness += areas[tile] * flat[LIGHTNESS * size + first]
            roughness += areas[tile] * flat[ROUGHNESS * size + first]
    for k in range(BINS):
        for colour in range(2):
            out[colour, k] = counts[0, colour, k] + counts[1, colour, k]
            out[colour, k] += counts[2, colour, k] + counts[3, colour, k]
    return green_mm2, lightness, roughness


@inlined
def _describe(shares: Floats, out: Floats) -> None:
    """Write a normalised histogram's segment errors, mean, log spread and tail depths."""
    first, last = 0, BINS - 1
    while first < last and shares[first] == 0:
        first += 1
    while first < last and shares[last] == 0:
        last -= 1
    mean = square = 0.0
    for k in range(first, last + 1):
        mean, square = mean + k * shares[k], square + k * k * shares[k]
    spread = np.sqrt(max(square - mean * mean, 0.0) + 1 / 12)
    below, k, normal_below = 0.0, first, 0.0
    for segment in range(SEGMENTS - 1):
        end = mean + SEGMENT_ENDS[segment] * spread + 0.5
        inside = 0.0
        while k <= last and k + 1 <= end:
            inside, k = inside + shares[k], k + 1
        # The Gaussian's share up to the same bin edge, in place of a sum over its bins.
        normal = 0.5 + 0.5 * math.erf((np.floor(end) - 0.5 - mean) / (spread * np.sqrt(2.0)))
        out[segment] = abs(inside - (normal - normal_below))
        below, normal_below = below + inside, normal
    out[SEGMENTS - 1] = abs(normal_below - below)
    out[SEGMENTS], out[SEGMENTS + 1] = mean / BINS, np.log(spread)
    for side in range(2):
        k, step = (last, -1) if side else (first, 1)
        held = 0.0
        for tail in range(len(_TAILS)):
            while first <= k + step <= last and held + shares[k] < _TAILS[tail]:
                held, k = held + shares[k], k + step
            out[SEGMENTS + 2 + side * len(_TAILS) + tail] = np.sqrt(abs(k - mean))


@inlined
def _keep_worst(
    summary: Floats, suspicion: float, area_mm2: float, ranks: Floats, out: Floats
) -> None:
    """Let a tile replace the least of the worst, if more of its peel is likely to be blemished."""
    likely_mm2, least = area_mm2 / (1 + np.exp(single(_EVEN_ODDS) - suspicion)), ranks.argmin()
    if likely_mm2 > ranks[least]:
        for column in range(SUMMARY):
            out[least, column] = summary[column]
        ranks[least], out[least, SUMMARY], out[least, SUMMARY + 1] = likely_mm2, suspicion, area_mm2


@kernel(
    *(reads(uint8, 4), reads(float32, 3), reads(float32, 3)),
    *(reads(int64, 1), reads(float32, 1)),
    *(writes(float32, 3), writes(float32, 2), writes(boolean, 2), writes(float32, 3)),
)
def _analyse(
    pixels: Pixels,
    facing: Floats,
    area_mm2: Floats,
    widths: Indices,
    weights: Floats,
    shares: Floats,
    features: Floats,
    suspect: NDArray[np.bool_],
    worst: Floats,
) -> float:
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    green_mm2 = whole_mm2 = 0.0
    for view in range(len(pixels)):
        planes.fill_planes(pixels[view], cells, means)
        tiles, areas = searched_tiles(facing[view]), area_mm2[view].reshape(-1)
        green, lightness, roughness = _count_colours(cells, area_mm2[view], tiles, shares[view])
        summaries = summarise(cells, means, facing[view], tiles)
        suspicion, _ = forward(summaries, widths, weights)
        ranks = np.zeros(WORST_TILES, np.float32)
        for k in range(len(tiles)):
            shares[view, _SUSPICION, _bin(suspicion[k, 0], _SUSPICION)] += areas[tiles[k]]
            if not suspicion[k, 0] <= 0:
                suspect[view, tiles[k]] = True
                _keep_worst(summaries[k], suspicion[k, 0], areas[tiles[k]], ranks, worst[view])
        view_mm2 = max(shares[view, RED].sum(), 1e-6)
        green_mm2, whole_mm2 = green_mm2 + green, whole_mm2 + view_mm2
        for histogram in range(HISTOGRAMS):
            counts = shares[view, histogram]
            for k in range(BINS):
                counts[k] *= single(1 / view_mm2)
            _describe(counts, features[view, histogram * _PER_HISTOGRAM :])
        features[view, -2], features[view, -1] = lightness / view_mm2, roughness / view_mm2
    return min(100 * green_mm2 / whole_mm2, 100.0)


# No weights and a bias of one.
_SUSPECT_ALL = Network(np.array([SUMMARY, 1]), arrange(np.zeros((SUMMARY, 1)), 1.0).ravel())


class Histograms:
    """The histograms of all of a fruit's views, and the inputs that they give a network."""

    def __init__(self, views: Views, screen: Network | None = None) -> None:
        self.shares: Floats = np.zeros((views.count, HISTOGRAMS, BINS), np.float32)
        self.features: Floats = np.empty((views.count, FEATURES), np.float32)
        self.suspect = np.zeros((views.count, TILES * TILES), bool)
        self.worst: Floats = np.zeros((views.count, WORST_TILES, WORST_FEATURES), np.float32)
        screen = screen or _SUSPECT_ALL
        inputs = views.pixels, views.facing, views.area_mm2, screen.widths, screen.weights
        self.green_pct = _analyse(*inputs, self.shares, self.features, self.suspect, self.worst)

    def gaussian(self, view: int, histogram: int) -> Floats:
        """Return the share of each bin under a histogram's fitted Gaussian."""
        mean, log_spread = self.features[view, histogram * _PER_HISTOGRAM + SEGMENTS :][:2]
        spread = np.exp(log_spread)
        density = np.exp(-0.5 * ((np.arange(BINS) - mean * BINS) / spread) ** 2)
        return np.asarray(density / (spread * np.sqrt(2 * np.pi)), np.float32)
