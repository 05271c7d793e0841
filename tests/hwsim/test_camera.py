from random import Random

import numpy as np
import pytest

from hwsim.render.camera import Camera, random_camera
from hwsim.render.studio import photograph

PEEL = np.full((16, 16, 3), (234, 138, 20), np.uint8)


def take(camera, pixels):
    return camera.take(pixels, np.random.default_rng(0))


def test_the_default_camera_changes_nothing():
    pixels = photograph(1, 1).pixels
    assert np.array_equal(take(Camera(), pixels), pixels)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gamma": 1}, (255, 93, 2)),
        ({"flare": 0.2}, (238, 161, 67)),
        ({"white_balance": (0.5, 1, 2)}, (117, 138, 40)),
        ({"saturation": 0}, (154, 154, 154)),
        ({"bayer": True, "resolution": 0.5, "sharpening": 1}, (234, 138, 20)),
    ],
)
def test_each_setting_gives_peel_its_colour(settings, expected):
    np.testing.assert_allclose(take(Camera(**settings), PEEL)[8, 8], expected, atol=1)


@pytest.mark.parametrize("bayer", [False, True])
def test_noise_has_its_size_and_no_bias(bayer):
    noisy = take(Camera(noise=4, bayer=bayer), np.full((64, 64, 3), 100, np.uint8))
    assert (noisy.mean(), noisy[2::2, 2::2, 0].std()) == pytest.approx((100, 4), abs=0.4)


def test_random_cameras_run_from_pale_to_vivid():
    rng = Random(0)
    colours = np.array([take(random_camera(rng), PEEL)[8, 8] for _ in range(200)], float)
    low, high = np.quantile(colours[:, 2] / colours[:, 0], [0.05, 0.95])
    assert (low < 0.05, high > 0.3) == (True, True)
