from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import convolve

from gradingd.capture import Photo, PhotoCapture
from gradingd.fruit import Mark, Measurements
from gradingd.vision import planes
from gradingd.vision.extraction import extract
from gradingd.vision.score import describe
from gradingd.vision.views import TILES
from tests.drawn import BLACK, BLUE, WHITE, drawn_fruit

BROWN = (120, 80, 40)


def views_of(*photos):
    return extract(PhotoCapture(tuple(map(Photo, photos))), 1.0)[0]


def literal_band(band, weights):
    red, green, lightness, roughness = band.reshape(4, -1).astype(float)
    values, weights = [red + green, green - red, lightness, roughness], weights.ravel()

    def mean(terms):
        return np.average(terms, weights=weights)

    powers = [
        [
            mean(np.abs(x) ** 0.5) ** 2,
            *(mean(np.maximum(sign * x, 0) ** p) ** (1 / p) for p in (2, 4) for sign in (1, -1)),
        ]
        for x in values
    ]
    pairs = sorted(combinations(range(4), 2), key=lambda pair: pair[::-1])
    cosines = [
        mean(values[a] * values[b]) / (np.sqrt(mean(values[a] ** 2) * mean(values[b] ** 2)) + 4e-8)
        for a, b in pairs
    ]
    return [*np.log(np.ravel(powers) + 2e-4), *cosines]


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
    expected += literal_band(grain[:, 1::2], weights.repeat(2, axis=1))
    for band in (*-np.diff(ladder, axis=0), ladder[1] - average[:, None, None]):
        expected += literal_band(band, weights)

    assert describe(views, Measurements())[:-5] == pytest.approx(expected, abs=0.01)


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
