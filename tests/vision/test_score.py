from itertools import combinations, product

import numpy as np
import pytest
from scipy.ndimage import convolve

from gradingd.capture.extraction import extract
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.capture.views import TILES
from gradingd.fruit import Mark, Measurements
from gradingd.vision import planes
from gradingd.vision.score import COLOURLESS, LOOK, describe
from tests.drawn import BLACK, BLUE, WHITE, drawn_fruit

BROWN = (120, 80, 40)


def views_of(*photos):
    return extract(PhotoCapture(tuple(map(Photo, photos))), 1.0)[0]


PAIRS = sorted(combinations(range(4), 2), key=lambda pair: pair[::-1])


def as_planes(band):
    red, green, lightness, roughness = band.reshape(4, -1).astype(float)
    return [red + green, green - red, lightness, roughness]


def power_mean(values, power, weights):
    return np.average(values**power, weights=weights.ravel()) ** (1 / power)


def joint_size(one, other, weights):
    return power_mean(one, 2, weights) * power_mean(other, 2, weights) + 4e-8


def literal_band(values, weights):
    powers = [
        [
            power_mean(np.abs(x), 0.5, weights),
            *(power_mean(np.maximum(sign * x, 0), p, weights) for p in (2, 4) for sign in (1, -1)),
        ]
        for x in values
    ]
    cosines = [
        power_mean(values[a] * values[b], 1, weights) / joint_size(values[a], values[b], weights)
        for a, b in PAIRS
    ]
    return [*np.log(np.ravel(powers) + 2e-4), *cosines]


def literal_quadrants(one, other, weights):
    sides = [[np.maximum(sign * x, 0) for sign in (1, -1)] for x in (one, other)]
    means = np.array([power_mean(a * b, 0.5, weights) for a, b in product(*sides)])
    return np.log(np.sqrt(means / joint_size(one, other, weights)) + 0.01)


def test_the_kernel_agrees_with_the_literal_formulas():
    views = views_of(drawn_fruit(spots=[(230, 120, 12, BROWN)]))
    cells, means = (np.empty(shape, "f4") for shape in (planes.CELLS_SHAPE, planes.MEANS_SHAPE))
    planes.fill_planes(views.pixels[0], cells, means)
    weights = views.area_mm2[0] * views.facing[0] ** 1.5
    inner = slice(planes.MARGIN, planes.MARGIN + TILES)
    ladder = [cells.reshape(4, TILES, 2, TILES, 2).mean(axis=(2, 4)), *means[1:, :, inner, inner]]
    average = (ladder[1] * weights).sum(axis=(1, 2)) / weights.sum()
    grain = cells - convolve(cells, np.array([[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]) / 4)
    expected = [average[0] + average[1], average[1] - average[0], *average[2:]]
    bands = [(as_planes(grain[:, 1::2]), weights.repeat(2, axis=1))]
    for band in (*-np.diff(ladder, axis=0), ladder[1] - average[:, None, None]):
        bands.append((as_planes(band), weights))
    for band in bands:
        expected += literal_band(*band)
    expected += [*np.log([10, 10, 10, 10]), 1]
    for (values, spread), (a, b) in product(bands, PAIRS):
        expected.extend(literal_quadrants(values[b], values[a], spread))
    for fine, broad in product(bands[1][0], bands[-1][0]):
        expected.extend(literal_quadrants(fine, broad, weights))
    expected.append(0.3)

    assert describe(views, Measurements(green_pct=30))[LOOK] == pytest.approx(expected, abs=0.01)


def test_the_colourless_features_are_all_those_of_the_peel_that_ignore_its_colour():
    views = views_of(drawn_fruit())
    views.pixels[:] = np.random.default_rng(0).integers(
        0, [[[250]], [[160]], [[60]]], (3, 128, 128)
    )
    before = describe(views, Measurements())
    views.pixels[:] = views.pixels[:, ::-1].copy()
    same = np.abs(describe(views, Measurements()) - before) < 1e-6
    given = {*range(134, 139), *range(323, 327)}  # taken from the measurements
    assert set(np.flatnonzero(same)) - given == set(COLOURLESS)


def test_the_fruit_counts_and_its_background_place_and_number_of_views_do_not():
    def described(behind, x, spot_px=12, views=1):
        pixels = drawn_fruit(behind=behind, centre=(x, 150), spots=[(x + 30, 120, spot_px, BROWN)])
        return describe(views_of(*[pixels] * views), Measurements())

    first = described(BLACK, 200)
    larger_spot = np.abs(described(BLACK, 200, spot_px=20) - first).mean()
    assert np.abs(described(WHITE, 120) - first).mean() < larger_spot / 3
    assert np.abs(described(BLUE, 280) - first).mean() < larger_spot / 3
    assert described(BLACK, 200, views=3) == pytest.approx(first, abs=1e-3)


def test_a_stem_is_left_out():
    clean = describe(views_of(drawn_fruit()), Measurements())
    views = views_of(drawn_fruit(spots=[(230, 120, 7, BROWN)]))
    as_defect = describe(views, Measurements(marks=(Mark("defect", 0, 230, 120, 7),)))
    as_stem = describe(views, Measurements(marks=(Mark("stem", 0, 230, 120, 7),)))
    assert np.abs(as_stem - clean).mean() < np.abs(as_defect - clean).mean() / 3
