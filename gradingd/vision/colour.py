"""The peel's colour, as packers state it: the citrus colour index, and the share that is green."""

import numpy as np
from numba import float32, float64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import TILE_PX, TILES, Floats, Views
from gradingd.kernel import inlined, kernel, reads

# From a level of sRGB to light.
_LEVELS = np.linspace(0, 1, 256)
_LIGHT = np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
GREEN_BELOW = -7.0  # the index at which the trade calls peel green
_LEAST_B = 5.0  # grey has no yellow to divide by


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


@kernel(reads(uint8, 4), reads(float32, 3), float64)
def _measure(pixels: Pixels, area_mm2: Floats, green_below: float) -> tuple[float, float]:
    whole_mm2, green_mm2, red, green, blue = 1e-6, 0.0, 0.0, 0.0, 0.0
    for view, row in np.ndindex(len(pixels), TILES):
        # Ripeness changes slowly, so two pixels of every other tile tell it.
        for column in range(row % 2, TILES, 2):
            area = area_mm2[view, row, column]
            if area > 0:
                y, x = row * TILE_PX + 1, column * TILE_PX + 1
                r = light(pixels[view, 0, y, x]) + light(pixels[view, 0, y + 1, x + 1])
                g = light(pixels[view, 1, y, x]) + light(pixels[view, 1, y + 1, x + 1])
                b = light(pixels[view, 2, y, x]) + light(pixels[view, 2, y + 1, x + 1])
                whole_mm2 += area
                green_mm2 += area * (colour_index(r / 2, g / 2, b / 2) < green_below)
                red, green, blue = red + area * r, green + area * g, blue + area * b
    to_mean = 0.5 / whole_mm2
    return 100 * green_mm2 / whole_mm2, colour_index(red * to_mean, green * to_mean, blue * to_mean)


def measure_colour(views: Views, green_below: float) -> tuple[float, float]:
    """Return the per cent of the peel whose index is below this one, and the whole peel's index."""
    return _measure(views.pixels, views.area_mm2, green_below)
