import numpy as np
import pytest

from gradingd.vision.earlier.ends import remove_ends
from gradingd.vision.papers.masks import as_tiles
from gradingd.vision.papers.regions import spots_of
from gradingd.vision.papers.steps import STEM_RULES
from gradingd.vision.tiles import DECAY, SEVERE, STEM
from tests.vision.literal import ball_views

# Logits of a defect, the blossom end and a stem.
CALYX, BLOSSOM, DEFECT = (0, -9, 6), (0, 4, -9), (0, -9, -9)


def judge(logits, area_mm2, mirrors=True):
    """Return the tiles left and the stems, given one tile and one candidate for each row."""
    views, count = ball_views(), len(logits)
    views.poses["axes"] *= mirrors
    tiles = as_tiles((0, 16, 8 + 8 * np.arange(count)), np.eye(4)[[STEM] * count])
    candidates = spots_of(views, tiles)
    candidates["areas_mm2"][:, STEM] = area_mm2
    networks = {"stem": lambda features: {"logits": np.array(logits, float)}}
    return remove_ends(networks, STEM_RULES, views, tiles, candidates)


@pytest.mark.parametrize(("seen_mm2", "radius_mm"), [(20, 6.5), (154, 7.0)])
def test_a_stem_is_as_wide_as_the_masks_or_the_network_say(seen_mm2, radius_mm):
    _, [stem] = judge([[0, -30, *[-30] * 5, 0, 0, -30, -30]], seen_mm2)  # reaches of 6 and 7 mm
    assert np.sqrt(stem["areas_mm2"][STEM] / np.pi) == pytest.approx(radius_mm, abs=0.01)


@pytest.mark.parametrize(("chance", "left"), [(0.05, []), (0.2, [[0.8, 0.2]]), (0.9, [[0.1, 0.9]])])
def test_a_stem_in_a_ring_of_rot_is_a_defect_though_the_masks_saw_only_stem(chance, left):
    tiles, _ = judge([[-30, -30, np.log(1 - chance), *[-30] * 7, np.log(chance)]], 50)
    assert tiles["shares"][:, [SEVERE, DECAY]].astype(float).round(3).tolist() == left


@pytest.mark.parametrize(
    ("logits", "mirrors", "area_mm2", "stems", "defects"),
    [
        pytest.param([DEFECT, (0, -9, 3), CALYX], True, 20, 1, [0, 1], id="one stem"),
        pytest.param([BLOSSOM, (0, 5, 9), (0, 2, -9)], True, 20, 1, [2], id="one blossom end"),
        pytest.param([BLOSSOM, CALYX], True, 40, 1, [0], id="too large for a blossom end"),
        pytest.param([(0, -9, -1), DEFECT], True, 20, 1, [1], id="six views show the stem"),
        pytest.param([(0, -9, 1), DEFECT], False, 80, 0, [0, 1], id="a photo may not"),
        pytest.param([(0, -9, 1), DEFECT], False, 20, 1, [1], id="little at stake"),
        pytest.param([(0, 4, 3)], False, 20, 0, [], id="either end"),
    ],
)
def test_a_fruit_has_one_of_each_end(logits, mirrors, area_mm2, stems, defects):
    left, found = judge(logits, area_mm2, mirrors)
    assert (len(found), (left["column"] // 8 - 1).tolist()) == (stems, defects)
