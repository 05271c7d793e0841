import numpy as np
import pytest
from scipy.stats import norm

from gradingd.capture.views import SIDE_PX
from gradingd.vision.papers.histogram import (
    BINS,
    RANGES,
    SEGMENT_ENDS,
    colour_histograms,
    histogram_inputs,
)
from gradingd.vision.planes import planes_of
from tests.drawn import LIME, ORANGE
from tests.vision.literal import ball_views, cell_planes, simulated

LEVELS = np.arange(BINS)


def gaussian_of(shares):
    mean = np.average(LEVELS, weights=shares)
    # A bin's own width adds 1/12, and keeps a histogram of one bin from having no spread.
    return norm(mean, np.sqrt(np.average((LEVELS - mean) ** 2, weights=shares) + 1 / 12))


def shares_of(views):
    return colour_histograms(planes_of(views.pixels).cells, views.area_mm2)


def painted(colour, noise):
    scatter = np.random.default_rng(0).normal(0, noise, (3, SIDE_PX, SIDE_PX))
    return np.clip(np.reshape(colour, (3, 1, 1)) + scatter, 0, 255)


@pytest.mark.parametrize("number", range(3))
def test_histograms_weigh_each_cell_by_its_peel(number):
    views = simulated(number).views
    shares = shares_of(views)
    for view, plane in np.ndindex(views.count, 2):
        values, ends = cell_planes(views.pixels[view])[plane], tuple(RANGES[plane])
        weights = np.kron(views.area_mm2[view], np.ones((2, 2))) / views.area_mm2[view].sum() / 4
        # Some values lie on the very edge of a bin, and rounding may put them on either side.
        most, least = (
            np.histogram(np.clip(values + nudge, *ends), BINS, ends, weights=weights)[0].cumsum()
            for nudge in (-1e-6, 1e-6)
        )
        below = shares[view, plane].cumsum()
        np.testing.assert_allclose(below, np.clip(below, least, most), atol=1e-4)
        assert shares[view, plane].sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("number", range(3))
def test_segment_errors_are_departures_from_the_fitted_gaussian(number):
    views = simulated(number).views
    for features, red_and_green in zip(histogram_inputs(views), shares_of(views), strict=True):
        expected = []
        for shares in red_and_green:
            gaussian = gaussian_of(shares)
            excess = shares - np.diff(gaussian.cdf([-np.inf, *(LEVELS[1:] - 0.5), np.inf]))
            ends = gaussian.mean() + SEGMENT_ENDS * gaussian.std()
            expected += list(abs(np.bincount(np.searchsorted(ends, LEVELS + 0.5), excess)))
        assert len(expected) == 10
        assert features == pytest.approx(expected, abs=1e-4)


def test_a_spot_spoils_the_gaussian_fit_of_its_view_alone():
    views = ball_views(painted(ORANGE, 12))
    views.pixels[2, :, 50:70, 50:70] = painted(LIME, 4)[:, :20, :20]

    worst = histogram_inputs(views).max(axis=1)

    assert worst[2] > 0.2
    assert np.delete(worst, 2).max() < 0.04


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 255)])
def test_flat_colours_at_the_ends_of_the_range_give_finite_features(colour):
    features = histogram_inputs(ball_views(painted(colour, 0)))
    assert features.shape == (6, 10)
    assert np.isfinite(features).all()
