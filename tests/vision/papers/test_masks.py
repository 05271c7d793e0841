import numpy as np
import pytest
from scipy.special import expit

from gradingd.capture.views import SIDE_PX, TILES
from gradingd.vision.papers import masks
from gradingd.vision.papers.regions import Regions
from gradingd.vision.planes import GREEN, RED
from gradingd.vision.tiles import LIGHT
from tests.vision.literal import ball_views, block_means, cell_planes, square_around

NOISE = np.random.default_rng(1).integers(0, 256, (3, SIDE_PX, SIDE_PX), np.uint8)
# The paper's five, by its formulas, with i as the column.
FIVE = [
    ["++--", "++--", "++--", "++--"],
    ["++++", "++++", "----", "----"],
    ["0+++", "-0++", "--0+", "---0"],
    ["+++0", "++0-", "+0--", "0---"],
    ["-00-", "0++0", "0++0", "-00-"],
]
FIVE = np.array([[["-0+".index(sign) - 1 for sign in row] for row in mask] for mask in FIVE])


def blocks_around(plane, y, x, cells):
    """4×4 block means around a tile, turned so that the nearest limb is right, then below."""
    blocks = block_means(square_around(plane, y, x, cells), cells // 4)
    down, across = y + 0.5 - TILES / 2, x + 0.5 - TILES / 2
    blocks = blocks[:: int(np.sign(down)), :: int(np.sign(across))]
    return blocks if abs(across) >= abs(down) else blocks.T


def test_the_five_masks_are_the_papers():
    np.testing.assert_array_equal(masks.five_masks(4), FIVE)


@pytest.mark.parametrize("n", [4, 8, 16, 32])
def test_every_mask_sums_to_zero_and_the_fifth_is_a_diamond(n):
    five = masks.five_masks(n)
    assert not five.sum(axis=(1, 2)).any()
    steps_from_centre = abs(np.indices((n, n)) + 0.5 - n / 2).sum(axis=0)
    np.testing.assert_array_equal(five[4], np.sign(n / 2 - steps_from_centre))


def test_only_the_fifth_mask_sees_a_centred_round_spot():
    spot = np.hypot(*(np.indices((16, 16)) - 7.5)) < 5
    assert (masks.five_masks(16) * spot).sum(axis=(1, 2)).tolist() == [0, 0, 0, 0, spot.sum()]


def test_inputs_are_sums_of_products_on_red_and_green():
    literal = cell_planes(NOISE)
    tiles = [(3, y, x) for y in range(1, 31) for x in range(1 + y % 7, 31, 7)]

    inputs = masks.mask_inputs(ball_views(NOISE), tuple(np.transpose(tiles)))

    blocks = [[blocks_around(literal[p], y, x, 8) for p in (RED, GREEN)] for _, y, x in tiles]
    expected = np.einsum("tpji,mji->tpm", blocks, FIVE).reshape(-1, 10) / 16
    np.testing.assert_allclose(inputs, expected, atol=1e-5)


@pytest.mark.parametrize(("first_output", "found"), [(1.0, True), (-1.0, False)])
def test_two_outputs_mean_blemished_and_severe_and_faint_tiles_alone_are_sound(first_output, found):
    def network(responses):
        return {"logits": np.tile([first_output, -2.0], (len(responses), 1))}

    views = ball_views()
    tiles = masks.find_tiles(network, 0.06, 0.3, views, (2,))

    assert tiles["view"].tolist() == [2] * np.count_nonzero(views.facing[2]) * found
    assert np.allclose(tiles["shares"], [expit(1) * expit(2), expit(1) * expit(-2), 0, 0, 0])


def test_regions_are_tiles_that_touch_within_one_view():
    views = ball_views()
    places = (0, 0, 0, 1), (15, 16, 16, 16), (15, 16, 18, 16)
    tiles = masks.as_tiles(places, np.array([[1], [1], [0.5], [1]]))

    regions = Regions(views, tiles)

    assert regions.owners.tolist() == [0, 0, 1, 2]
    each, tile_mm2 = regions.as_candidates(), views.area_mm2[0, 16, 16]
    assert each["areas_mm2"][:, LIGHT] / tile_mm2 == pytest.approx([2, 0.5, 1], abs=0.02)
    assert each[0].item()[:3] == pytest.approx((0, 0, 0), abs=1e-6)
