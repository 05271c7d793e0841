"""The peel's colour, as packers state it: the citrus colour index, and the share that is green."""

from typing import NamedTuple

import numpy as np
from numba import float32, typeof, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILE_PX, TILES, Doubles, Floats, Views
from gradingd.kernel import inlined, kernel, reads

# From a level of sRGB to light.
_LEVELS = np.linspace(0, 1, 256)
_LIGHT = np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_LEAST_B = 5.0  # grey has no yellow to divide by
INDEX_BINS, _BINS_PER_UNIT = 512, 8  # the middle bin starts at zero
_RIPEST_SHARE = 0.25


class GreenRules(NamedTuple):
    """Where peel turns green, by its colour index.

    A lemon's yellow has a slightly negative index. The same colour on an orange is a green cheek,
    so between the two bounds peel is judged against the ripest quarter of the fruit's own.
    """

    green_below: float
    yellow_green_below: float
    less_ripe_by: float


GREEN_RULES = GreenRules(green_below=-7.0, yellow_green_below=-3.0, less_ripe_by=4.0)


@inlined
def light(level: float) -> float:
    """Return the light, from 0 to 1, that a level of sRGB stands for."""
    return float(_LIGHT[int(level)])


@inlined
def colour_index(red: float, green: float, blue: float) -> float:
    """Return 1000 a / (L b) in Hunter Lab under daylight, given the light in each colour."""
    x = 0.4339 * red + 0.3762 * green + 0.1899 * blue
    y = 0.2126 * red + 0.7152 * green + 0.0722 * blue + 1e-4
    z = 0.0178 * red + 0.1095 * green + 0.8727 * blue
    # With a = 172.3 (x − y) / √y, L = 100 √y and b = 67.2 (y − z) / √y:
    return float(1723 * (x - y) / max(67.2 * (y - z) * np.sqrt(y), _LEAST_B * y))


@inlined
def index_bin(index: float) -> int:
    """Return the bin of a colour index."""
    return int(min(max(index * _BINS_PER_UNIT + INDEX_BINS / 2, 0), INDEX_BINS - 1))


@inlined
def share_of_green(areas: Doubles, rules: GreenRules) -> float:
    """Return the green share of the peel, given its area in each bin of the colour index."""
    below = np.cumsum(areas) / (areas.sum() + 1e-9)
    ripest = ((below < 1 - _RIPEST_SHARE).sum() - INDEX_BINS / 2) / _BINS_PER_UNIT
    line = max(min(ripest - rules.less_ripe_by, rules.yellow_green_below), rules.green_below)
    return float(below[max(index_bin(line) - 1, 0)])


@kernel(reads(uint8, 4), reads(float32, 3), typeof(GREEN_RULES))
def _measure(pixels: Pixels, area_mm2: Floats, rules: GreenRules) -> tuple[float, float]:
    areas, red, green, blue = np.zeros(INDEX_BINS), 0.0, 0.0, 0.0
    for view, row in np.ndindex(len(pixels), TILES):
        # Ripeness changes slowly, so two pixels of every other tile tell it.
        for column in range(row % 2, TILES, 2):
            area = area_mm2[view, row, column]
            if area > 0:
                y, x = row * TILE_PX + 1, column * TILE_PX + 1
                r = light(pixels[view, 0, y, x]) + light(pixels[view, 0, y + 1, x + 1])
                g = light(pixels[view, 1, y, x]) + light(pixels[view, 1, y + 1, x + 1])
                b = light(pixels[view, 2, y, x]) + light(pixels[view, 2, y + 1, x + 1])
                areas[index_bin(colour_index(r / 2, g / 2, b / 2))] += area
                red, green, blue = red + area * r, green + area * g, blue + area * b
    to_mean = 0.5 / (areas.sum() + 1e-9)
    index = colour_index(red * to_mean, green * to_mean, blue * to_mean)
    return 100 * share_of_green(areas, rules), index


def measure_colour(views: Views, rules: GreenRules) -> tuple[float, float]:
    """Return the per cent of the peel that is green, and the whole peel's colour index."""
    return _measure(views.pixels, views.area_mm2, rules)
