import numpy as np
import pytest

from gradingd.capture.body import TILE_STEP, tile_centre
from gradingd.vision.earlier.candidates import find_candidates
from gradingd.vision.papers.masks import as_tiles
from gradingd.vision.papers.steps import STEM_RULES
from tests.vision.literal import ball_views


def candidates_in(stem_shares):
    """Wholly blemished tiles of the first view, by row and column. What is not stem is severe."""
    places = np.transpose([(0, *place) for place in stem_shares])
    shares = np.array([(0, 1 - share, 0, share) for share in stem_shares.values()])
    return find_candidates(STEM_RULES, ball_views(), as_tiles(places, shares))


def socket(rim_shares):
    return {(y, x): 0.01 for y in (15, 16, 17) for x in (15, 16, 17)} | rim_shares


def test_a_candidate_is_centred_on_its_blemish_when_only_an_edge_looks_like_a_stem():
    [found] = candidates_in(socket({(15, 15): 0.2}))
    off = np.hypot(found["u"] - tile_centre(16), found["v"] - tile_centre(16))
    assert off < 0.6 * TILE_STEP  # the edge is 1.4 tiles off


def test_two_edges_of_one_stem_are_one_candidate():
    assert len(candidates_in(socket({(15, 15): 0.2, (17, 17): 0.2}))) == 1


@pytest.mark.parametrize(("best_share", "count"), [(0.3, 6), (0.9, 3)])
def test_more_candidates_are_asked_about_where_none_is_plainly_a_stem(best_share, count):
    spots = {(y, x): 0.15 for y in (10, 15, 20) for x in (10, 15, 20)}
    tiles = spots | {(15, 15): best_share, (15, 16): best_share}
    assert len(candidates_in(tiles)) == count
