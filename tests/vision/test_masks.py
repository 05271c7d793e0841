import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, softmax

from gradingd.capture.views import SIDE_PX, TILES
from gradingd.vision import masks
from gradingd.vision.network import Network, store_network
from gradingd.vision.planes import GREEN, PLANES, RED
from gradingd.vision.regions import join_tiles
from gradingd.vision.summary import SUMMARY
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


def constant_network(logits):
    layer = np.zeros((1, len(logits))), np.array(logits)
    return Network.load(store_network((0,), [layer]), masks.FEATURES)


def test_the_five_masks_are_the_papers():
    np.testing.assert_array_equal(masks.paper_masks(4), FIVE)


@pytest.mark.parametrize("n", [4, 8, 16, 32])
def test_every_mask_sums_to_zero_and_the_fifth_is_a_diamond(n):
    five = masks.paper_masks(n)
    assert not five.sum(axis=(1, 2)).any()
    assert not masks.MASKS.sum(axis=(1, 2)).any()
    steps_from_centre = abs(np.indices((n, n)) + 0.5 - n / 2).sum(axis=0)
    np.testing.assert_array_equal(five[4], np.sign(n / 2 - steps_from_centre))


def test_only_the_fifth_mask_sees_a_centred_round_spot():
    spot = np.hypot(*(np.indices((16, 16)) - 7.5)) < 5
    assert (masks.paper_masks(16) * spot).sum(axis=(1, 2)).tolist() == [0, 0, 0, 0, spot.sum()]


def test_responses_are_sums_of_products_at_every_size():
    views, literal = ball_views(NOISE), cell_planes(NOISE)
    tiles = np.array([y * TILES + x for y in range(1, 31) for x in range(1 + y % 7, 31, 7)])

    for tile, features in zip(tiles, masks.tile_features(views, 3, tiles), strict=True):
        sizes = [4 << size for size in range(masks.SIZES)]
        blocks = [[blocks_around(p, *divmod(tile, TILES), n) for p in literal] for n in sizes]
        expected = np.einsum("spji,mji->spm", blocks, masks.MASKS)
        np.testing.assert_allclose(features[SUMMARY:], expected.ravel(), atol=1e-5)

        red_and_green = [blocks_around(literal[p], *divmod(tile, TILES), 8) for p in (RED, GREEN)]
        ten = np.einsum("pji,mji->pm", red_and_green, FIVE).ravel() / 16
        np.testing.assert_allclose(features[list(masks.PAPER_FEATURES)], ten, atol=1e-5)


def test_summary_holds_each_tiles_contrast_with_its_surroundings():
    literal, tiles = cell_planes(NOISE), np.array([170, 500, 777])
    for tile, features in zip(tiles, masks.tile_features(ball_views(NOISE), 0, tiles), strict=True):
        for plane in range(PLANES):
            own, *wider = (
                square_around(literal[plane], *divmod(tile, TILES), n) for n in (2, 4, 8, 16)
            )
            for other in (own.min(), own.max(), *(square.mean() for square in wider)):
                assert abs(abs(features[:SUMMARY]) - abs(own.mean() - other)).min() < 1e-6


def test_two_outputs_mean_blemished_and_severe():
    [row], _ = masks.apply_masks(ball_views(), np.array([2500]), constant_network([1.0, -2.0]))
    assert row == pytest.approx([2500, expit(1) * expit(2), expit(1) * expit(-2), 0, 0], abs=1e-5)


def test_five_outputs_share_a_tile_out_and_sound_tiles_are_dropped():
    views, places, logits = ball_views(), np.array([500, 2500]), [0.5, 1.0, -1.0, 2.0, 0.0]
    rows, _ = masks.apply_masks(views, places, constant_network(logits))
    np.testing.assert_allclose(rows, [[at, *softmax(logits)[1:]] for at in places], atol=1e-5)
    assert len(masks.apply_masks(views, places, constant_network([9.0, 0, 0, 0, 0]))[0]) == 0


@pytest.mark.parametrize("seed", range(4))
def test_regions_are_the_connected_tiles_with_their_peel(seed):
    views, rng = ball_views(), np.random.default_rng(seed)
    cover = rng.uniform(0.6, 1, views.facing.shape) * (rng.random(views.facing.shape) < 0.3)
    places = np.flatnonzero(cover * views.facing)
    tiles = np.zeros((len(places), masks.STEM + 1), np.float32)
    tiles[:, masks.PLACE], tiles[:, masks.LIGHT] = places, cover.flat[places]

    regions, owners = join_tiles(views, tiles)

    within_a_view = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    labels, count = ndimage.label(cover * views.facing, within_a_view)
    np.testing.assert_array_equal(owners + 1, labels.flat[places])
    areas_mm2 = ndimage.sum_labels(cover * views.area_mm2, labels, range(1, count + 1))
    np.testing.assert_allclose(regions["light_mm2"], areas_mm2, rtol=1e-4)
