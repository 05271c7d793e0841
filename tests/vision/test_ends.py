from dataclasses import replace

import numpy as np
import pytest

from gradingd.vision import ends, sectors, stem
from gradingd.vision.model import load_model
from gradingd.vision.views import SIDE_PX
from tests.vision.literal import ball_views, candidate_at, colour_planes

MODEL = load_model(None)
STEM, BLOSSOM, DEFECT = (0, -9, 6), (0, 4, -9), (0, -9, -9)  # logits of defect, blossom and stem


def test_sectors_are_wedges_of_one_contrast_normalised_wheel():
    pixels = np.random.default_rng(0).integers(40, 220, (3, SIDE_PX, SIDE_PX))
    views, candidate = ball_views(pixels), candidate_at(0.3, -0.2)

    [wedges] = sectors.sector_features(views, candidate)

    [patch] = stem.sample_patches(views.pixels, views.poses, candidate, sectors.WHEEL)
    planes = colour_planes(patch) * [[8], [8], [1]]
    planes -= planes.mean(axis=1, keepdims=True)
    expected = planes.reshape(3, 8, -1).swapaxes(0, 1).reshape(8, -1) / (planes.std() + 0.016)
    np.testing.assert_allclose(wedges, expected, atol=1e-3)
    degrees = np.degrees(np.arctan2(*sectors.WHEEL[::-1])).round(2).reshape(8, -1) % 360
    assert (degrees // 45 == np.arange(8)[:, None]).all()


@pytest.mark.parametrize(
    ("logits", "mirrors", "area_mm2", "stems", "harmless"),
    [
        pytest.param([DEFECT, (0, -9, 3), STEM], True, 20, [2], [2], id="one stem"),
        pytest.param([BLOSSOM, (0, 5, 9), (0, 2, -9)], True, 20, [1], [0, 1], id="one blossom end"),
        pytest.param([BLOSSOM, STEM], True, 40, [1], [1], id="too large for a blossom end"),
        pytest.param([(0, -9, -1), DEFECT], True, 20, [0], [0], id="six views show the stem"),
        pytest.param([(0, -9, 1.5), DEFECT], False, 80, [], [], id="a photo may not"),
        pytest.param([(0, -9, 1.5), DEFECT], False, 20, [0], [0], id="little at stake"),
        pytest.param([(0, 4, 3)], False, 20, [], [0], id="either end"),
    ],
)
def test_a_fruit_has_one_of_each_end(logits, mirrors, area_mm2, stems, harmless):
    views = ball_views()
    views.poses["axes"] *= mirrors
    candidates = np.concatenate([candidate_at(k / 10, 0) for k in range(len(logits))])
    candidates["seen_mm2"] = area_mm2
    model = replace(MODEL, stem=lambda _: np.array(logits))

    found = ends.find_ends(model, views, candidates)

    assert [sorted(np.rint(each["stem_u"] * 10)) for each in found] == [stems, harmless]
