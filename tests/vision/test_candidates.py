import numpy as np
import pytest

from gradingd.capture.body import TILE_STEP, tile_centre
from gradingd.vision.candidates import choose_candidates, without_stems
from gradingd.vision.regions import join_tiles
from tests.vision.literal import ball_views, candidate_at


def tiles_with(stem_shares):
    """Wholly blemished tiles of the first view, by row and column. What is not stem is severe."""
    rows = [(32 * y + x, 0, 1 - share, 0, share) for (y, x), share in sorted(stem_shares.items())]
    return np.array(rows, np.float32)


def socket(rim_shares):
    return tiles_with({(y, x): 0.01 for y in (15, 16, 17) for x in (15, 16, 17)} | rim_shares)


def test_a_candidate_is_centred_on_its_blemish_when_only_an_edge_looks_like_a_stem():
    [found] = choose_candidates(ball_views(), socket({(15, 15): 0.2}), True)
    off = np.hypot(found["stem_u"] - tile_centre(16), found["stem_v"] - tile_centre(16))
    assert off < 0.6 * TILE_STEP  # the edge is 1.4 tiles off


def test_two_edges_of_one_stem_are_one_candidate():
    assert len(choose_candidates(ball_views(), socket({(15, 15): 0.2, (17, 17): 0.2}), True)) == 1


@pytest.mark.parametrize(("best_share", "count"), [(0.3, 6), (0.9, 3)])
def test_more_candidates_are_asked_about_where_none_is_plainly_a_stem(best_share, count):
    spots = {(y, x): 0.15 for y in (10, 15, 20) for x in (10, 15, 20)}
    tiles = tiles_with(spots | {(15, 15): best_share, (15, 16): best_share})
    assert len(choose_candidates(ball_views(), tiles, True)) == count


@pytest.mark.parametrize(
    ("chance", "severe_mm2", "decay_mm2"), [(0.05, 0, 0), (0.2, 95, 0), (0.9, 0, 95)]
)
def test_a_stem_in_a_ring_of_rot_is_a_defect_though_the_masks_saw_only_stem(
    chance, severe_mm2, decay_mm2
):
    views, stem = ball_views(), candidate_at(0, 0)
    stem["rot"] = chance
    tiles = tiles_with({(y, x): 1 for y in range(14, 18) for x in range(14, 18)})

    regions, _ = join_tiles(views, without_stems(views, tiles, stem))

    found = regions["severe_mm2"].sum(), regions["decay_mm2"].sum()
    assert found == pytest.approx((severe_mm2, decay_mm2), abs=1)
