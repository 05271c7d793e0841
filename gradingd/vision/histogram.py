"""The first step: colour histograms of a view, and how they depart from a Gaussian.

The normalised red and green are those of Recce et al., section 3. Three more histograms hold each
cell's contrast with its surroundings, in which a small blemish is not hidden by uneven ripeness.
"""

import math

import numpy as np
from numba import float32, uint8

from gradingd.capture import Pixels
from gradingd.vision import planes
from gradingd.vision.kernel import inlined, kernel, reads, writes
from gradingd.vision.planes import CELLS, GREEN, LIGHTNESS, MARGIN, RED, ROUGHNESS
from gradingd.vision.views import TILES, Floats, Views

BINS = 128
NAMES = ("red", "green", "red contrast", "green contrast", "lightness contrast")
RANGES = np.array([(0.2, 0.8), (0.15, 0.6), (-0.12, 0.12), (-0.08, 0.08), (-0.8, 0.8)], np.float32)
HISTOGRAMS = len(NAMES)

# Segments end at these distances from the mean, in standard deviations.
SEGMENT_ENDS = np.array([-2.0, -0.7, 0.7, 2.0], np.float32)
SEGMENTS = len(SEGMENT_ENDS) + 1
# The ends of a histogram are given as the depths at which its tails hold these shares.
_TAILS = np.array([0.0003, 0.002, 0.01, 0.05], np.float32)
_PER_HISTOGRAM = SEGMENTS + 2 + 2 * len(_TAILS)
FEATURES = HISTOGRAMS * _PER_HISTOGRAM + 2
PAPER_FEATURES = (*range(SEGMENTS), *range(_PER_HISTOGRAM, _PER_HISTOGRAM + SEGMENTS))

_GREEN_OVER_RED = 1.1  # a hue of about 68°


@inlined
def _bin(value: float, histogram: int) -> int:
    low, high = RANGES[histogram, 0], RANGES[histogram, 1]
    place = (value - low) * (float32(BINS) / (high - low))
    return int(np.int32(min(max(place, float32(0)), float32(BINS - 1))))


@inlined
def _count(cells: Floats, means: Floats, area_mm2: Floats, out: Floats) -> tuple[float, ...]:
    """Fill the histograms with areas. Return the green area, and sums of two more planes."""
    out[:] = 0
    green_mm2 = lightness = roughness = float32(0)
    around = np.empty((3, CELLS), np.float32)
    weights = np.empty(CELLS, np.float32)
    bins = np.empty((HISTOGRAMS, CELLS), np.uint8)
    for row in range(TILES):
        first, last = 0, TILES
        while first < last and area_mm2[row, first] == 0:
            first += 1
        while first < last and area_mm2[row, last - 1] == 0:
            last -= 1
        if first == last:
            continue
        for x in range(TILES):
            weights[2 * x] = weights[2 * x + 1] = area_mm2[row, x] * float32(0.25)
        for plane in range(3):
            wide = means[2, plane, MARGIN + row, MARGIN:]
            for x in range(TILES):
                around[plane, 2 * x] = around[plane, 2 * x + 1] = wide[x]
        for y in range(2 * row, 2 * row + 2):
            red, green = cells[RED, y], cells[GREEN, y]
            light, rough = cells[LIGHTNESS, y], cells[ROUGHNESS, y]
            for x in range(CELLS):
                bins[0, x], bins[1, x] = _bin(red[x], 0), _bin(green[x], 1)
                bins[2, x] = _bin(red[x] - around[RED, x], 2)
                bins[3, x] = _bin(green[x] - around[GREEN, x], 3)
                bins[4, x] = _bin(light[x] - around[LIGHTNESS, x], 4)
                is_green = green[x] > float32(_GREEN_OVER_RED) * red[x]
                green_mm2 += weights[x] if is_green else float32(0)
                lightness += weights[x] * light[x]
                roughness += weights[x] * rough[x]
            for x in range(np.uint64(2 * first), np.uint64(2 * last)):
                for histogram in range(HISTOGRAMS):
                    out[histogram, bins[histogram, x]] += weights[x]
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


@kernel(reads(uint8, 4), reads(float32, 3), writes(float32, 3), writes(float32, 2))
def _analyse(pixels: Pixels, area_mm2: Floats, shares: Floats, features: Floats) -> float:
    cells = np.empty(planes.CELLS_SHAPE, np.float32)
    means = np.empty(planes.MEANS_SHAPE, np.float32)
    green_mm2 = whole_mm2 = 0.0
    for view in range(len(pixels)):
        planes.fill_planes(pixels[view], cells, means)
        green, lightness, roughness = _count(cells, means, area_mm2[view], shares[view])
        view_mm2 = max(shares[view, 0].sum(), 1e-6)
        green_mm2, whole_mm2 = green_mm2 + green, whole_mm2 + view_mm2
        for histogram in range(HISTOGRAMS):
            counts = shares[view, histogram]
            for k in range(BINS):
                counts[k] *= float32(1 / view_mm2)
            _describe(counts, features[view, histogram * _PER_HISTOGRAM :])
        features[view, -2], features[view, -1] = lightness / view_mm2, roughness / view_mm2
    return min(100 * green_mm2 / whole_mm2, 100.0)


class Histograms:
    """The histograms of all of a fruit's views, and the inputs that they give a network."""

    def __init__(self, views: Views) -> None:
        self.shares: Floats = np.empty((views.count, HISTOGRAMS, BINS), np.float32)
        self.features: Floats = np.empty((views.count, FEATURES), np.float32)
        self.green_pct = _analyse(views.pixels, views.area_mm2, self.shares, self.features)

    def gaussian(self, view: int, histogram: int) -> Floats:
        """Return the share of each bin under a histogram's fitted Gaussian."""
        mean, log_spread = self.features[view, histogram * _PER_HISTOGRAM + SEGMENTS :][:2]
        spread = np.exp(log_spread)
        density = np.exp(-0.5 * ((np.arange(BINS) - mean * BINS) / spread) ** 2)
        return np.asarray(density / (spread * np.sqrt(2 * np.pi)), np.float32)
