"""The colour index, and the histograms of differences from the peel."""

import numpy as np
import pytest
from scipy.ndimage import convolve

from gradingd.capture.views import SIDE_PX, TILE_PX, TILES
from gradingd.vision import histogram
from gradingd.vision.colour import GREEN_RULES, measure_colour
from tests.vision.literal import ball_views, simulated


def literal_index(rgb):
    light = ((np.divide(rgb, 255) + 0.055) / 1.055) ** 2.4
    to_xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    x, y, z = to_xyz @ light / (0.9505, 1, 1.089)
    lightness, a, b = 100 * y**0.5, 172.3 * (x - y) / y**0.5, 67.2 * (y - z) / y**0.5
    return 1000 * a / (lightness * b)


@pytest.mark.parametrize(
    ("rgb", "green_pct"),
    [((234, 138, 20), 0), ((225, 205, 60), 0), ((95, 95, 15), 100), ((88, 128, 22), 100)],
    ids=["orange", "lemon", "olive", "green"],
)
def test_the_index_is_that_of_hunter_lab(rgb, green_pct):
    found = measure_colour(ball_views(np.reshape(rgb, (3, 1, 1))), GREEN_RULES)
    assert found == pytest.approx((green_pct, literal_index(rgb)), rel=0.01)


def test_two_green_faces_of_six_are_a_third():
    views = ball_views(np.reshape((140, 115, 15), (3, 1, 1)))
    views.pixels[:2] = np.reshape((95, 95, 15), (3, 1, 1))
    assert measure_colour(views, GREEN_RULES)[0] == pytest.approx(100 / 3, abs=1)


@pytest.mark.parametrize(("rest", "green_pct"), [((234, 160, 20), 100 / 6), ((205, 190, 60), 0)])
def test_yellow_green_is_green_on_an_orange_but_not_on_a_lemon(rest, green_pct):
    views = ball_views(np.reshape(rest, (3, 1, 1)))
    views.pixels[0] = np.reshape((184, 176, 22), (3, 1, 1))
    assert measure_colour(views, GREEN_RULES)[0] == pytest.approx(green_pct, abs=1)


def test_histograms_are_the_literal_counts_of_differences():
    views, view = simulated(3).views, 2
    red, green, blue = views.pixels[view].astype(float)

    def summed(plane, side):
        return plane.reshape(SIDE_PX // side, side, -1, side).sum(axis=(1, 3))

    level = summed(red + green, TILE_PX) + 100
    planes = [level, summed(green, TILE_PX) / level, summed(blue, TILE_PX) / level]
    quarters = (4 * summed(red + green, 2) + 100).reshape(TILES, 2, TILES, 2)
    weights, spaced = views.area_mm2[view], np.zeros((5, 5))
    spaced[::2, ::2] = 1 / 9
    near = [convolve(plane, np.full((3, 3), 1 / 9)) for plane in planes]
    pairs = [
        *zip(planes, near, strict=True),
        *((each, convolve(each, spaced)) for each in near),
        *((a, np.average(b, weights=weights)) for a, b in zip(near, planes, strict=True)),
        (quarters.min(axis=(1, 3)), near[0]),
        (quarters.max(axis=(1, 3)), near[0]),
    ]

    found = histogram.histogram_inputs(views)["histograms"][view]

    for number, (values, around) in enumerate(pairs):
        step = (values - around) / histogram.WIDEST[number]
        step /= around + 1 if np.mean(around) > 10 else 1
        places = (np.sign(step) * np.sqrt(abs(step))).clip(-1, 1)
        counts, _ = np.histogram(places, histogram.BINS, (-1, 1), weights=weights)
        np.testing.assert_allclose(found[number], counts, atol=10)  # a tile on a bin's edge
