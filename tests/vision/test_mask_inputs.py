import numpy as np
import pytest

from gradingd.vision.masks import mask_inputs


@pytest.mark.parametrize(("top", "left"), [(0, 0), (4, 0), (0, 4), (4, 4)])
def test_the_masks_get_the_chosen_views_middles_less_their_mean_colour(top, left):
    pixels = np.random.default_rng(top + left).integers(0, 256, (3, 3, 128, 128), np.uint8)
    middles = pixels[[2, 0], :, 4 * top : 128 - 4 * top, 4 * left : 128 - 4 * left]
    colour = middles.mean(axis=(2, 3), keepdims=True)

    inputs = mask_inputs(pixels, np.array([2, 0]), top, left)

    np.testing.assert_allclose(inputs["colour"], colour, atol=1e-4)
    np.testing.assert_allclose(inputs["deviations"], middles - colour, atol=1e-4)
