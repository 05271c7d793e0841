import numpy as np
import pytest

from gradingd.capture.views import SIDE_PX, TILES
from gradingd.vision import planes
from tests.vision.literal import cell_planes, square_around

NOISE = np.random.default_rng(0).integers(0, 256, (3, SIDE_PX, SIDE_PX), np.uint8)


def filled(pixels):
    cells = np.full(planes.CELLS_SHAPE, np.nan, np.float32)
    means = np.full(planes.MEANS_SHAPE, np.nan, np.float32)
    planes.fill_planes(pixels, cells, means)
    return cells, means


@pytest.mark.parametrize("pixels", [NOISE, NOISE * 0, NOISE | 255], ids=["noise", "black", "white"])
def test_cells_follow_the_formulas(pixels):
    np.testing.assert_allclose(filled(pixels)[0], cell_planes(pixels), atol=1e-5)


@pytest.mark.parametrize("level", range(1, planes.LEVELS))
def test_wider_means_are_those_of_squares_centred_on_the_tile(level):
    means, literal = filled(NOISE)[1], cell_planes(NOISE)
    inside = slice(planes.MARGIN, planes.MARGIN + TILES)
    for plane in range(planes.PLANES):
        squares = [
            square_around(literal[plane], *at, 2 << level) for at in np.ndindex(TILES, TILES)
        ]
        expected = np.mean(squares, axis=(1, 2)).reshape(TILES, TILES)
        np.testing.assert_allclose(means[level, plane, inside, inside], expected, atol=1e-5)


def test_red_and_green_shares_barely_follow_the_lamp():
    orange = np.broadcast_to(np.array([240, 140, 20], np.uint8)[:, None, None], NOISE.shape)
    bright, dim = filled(orange.copy())[0][:, 0, 0], filled(orange // 2)[0][:, 0, 0]
    assert dim[[planes.RED, planes.GREEN]] == pytest.approx([0.6, 0.35], abs=0.025)
    assert bright[planes.LIGHTNESS] - dim[planes.LIGHTNESS] == pytest.approx(np.log(2), abs=0.06)
