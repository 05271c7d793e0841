import cv2
import numpy as np
import pytest
from scipy import ndimage

from gradingd.capture.views import SIDE_PX
from gradingd.vision.papers import calyx
from tests.vision.literal import ball_views, candidate_at

ORDER_17 = ((np.indices((11, 11)) - 5) ** 2).sum(axis=0) <= 32
SEEDS = pytest.mark.parametrize("seed", range(5))


def blotched(seed):
    rng = np.random.default_rng(seed)
    blotches = ndimage.gaussian_filter(rng.normal(size=(64, 64)), 3 + seed)
    dark = blotches > np.quantile(blotches, 0.75)
    return (150 - 50 * dark + rng.normal(0, 9, dark.shape)).astype(np.float32)


def spot(side, radius_px, rays=0):
    image, middle = np.zeros((side, side), np.uint8), (side // 2, side // 2)
    cv2.circle(image, middle, radius_px, 1, cv2.FILLED)
    for angle in np.linspace(0, 2 * np.pi, rays, endpoint=False):
        end = middle + 3.2 * radius_px * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(image, middle, end.astype(int).tolist(), 1, 2)
    return image


def neighbours(binary):
    return ndimage.correlate(binary.astype(int), ORDER_17, mode="constant") * binary


@SEEDS
def test_bits_say_where_the_histogram_rises(seed):
    frequencies, _ = np.histogram(blotched(seed), 15)
    np.testing.assert_array_equal(calyx.rise_or_fall(blotched(seed)), np.diff(frequencies) > 0)


@SEEDS
def test_thresholding_repeats_equation_5_until_it_is_stable(seed):
    grey = blotched(seed).astype(float)
    around = ndimage.uniform_filter(grey, 3, mode="nearest")
    dark, before = grey < grey.mean(), None
    while not np.array_equal(dark, before):
        back, thing = grey[~dark], grey[dark]
        pooled = (back.var() * back.size + thing.var() * thing.size) / (grey.size - 2)
        lean = pooled / (thing.mean() - back.mean()) * np.log(back.size / thing.size)
        dark, before = around < (back.mean() + thing.mean()) / 2 + lean, dark

    assert 0.15 < dark.mean() < 0.3
    np.testing.assert_array_equal(calyx.dark_part(blotched(seed)), dark)


def test_noise_alone_has_no_object():
    noise = np.random.default_rng(0).normal(150, 9, (64, 64)).astype(np.float32)
    assert np.ptp(calyx.dark_part(noise)) == 0


@SEEDS
def test_median_pass(seed):
    binary = np.random.default_rng(seed).integers(0, 2, (64, 64), np.uint8)
    expected = ndimage.median_filter(binary, 3, mode="nearest")
    np.testing.assert_array_equal(calyx.median_pass(binary), expected)


@SEEDS
@pytest.mark.parametrize("crowding", [20, 60, 100, 101])
def test_shape_index_is_the_mean_neighbour_count_of_what_is_not_crowded(seed, crowding):
    assert ORDER_17.sum() == 101
    binary = calyx.dark_part(blotched(seed))
    rays = binary * ~ndimage.binary_dilation(neighbours(binary) > crowding, ORDER_17)
    assert calyx.shape_index(binary, crowding) == pytest.approx(neighbours(rays).mean())


def test_a_star_keeps_its_rays_and_a_disc_keeps_nothing():
    assert calyx.shape_index(spot(64, 9), 60) == 0
    assert calyx.shape_index(spot(64, 9, rays=5), 60) > 1


def test_features_of_a_star_a_disc_and_flat_peel():
    views = ball_views(200)
    views.pixels[0] -= 120 * spot(SIDE_PX, 6, rays=5)
    views.pixels[1] -= 120 * spot(SIDE_PX, 6)
    candidates = np.concatenate([candidate_at(0, 0, view) for view in range(3)])

    star, disc, flat = calyx.calyx_features(views, candidates, 90)

    assert len(star) == 15
    assert star[-1] > 1
    assert disc[-1] == 0
    assert disc[calyx.BITS - 1] == 1  # most of the patch is peel, in the lightest class
    assert not flat.any()
    assert calyx.calyx_features(views, candidates[:0], 90).shape == (0, 15)
