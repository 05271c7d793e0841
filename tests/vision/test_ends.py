from dataclasses import replace

import numpy as np
import pytest

from gradingd.capture.extraction import extract
from gradingd.capture.images import MirrorCapture
from gradingd.capture.views import SIDE_PX
from gradingd.vision import ends, sectors, stem
from gradingd.vision.candidates import stem_radius_mm
from gradingd.vision.model import load_model
from tests.vision.literal import (
    CHAMBER,
    ball_views,
    candidate_at,
    colour_planes,
    ellipsoid_frame,
    spread_of,
)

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
    np.testing.assert_allclose(wedges[:, :-4], expected, atol=1e-3)
    degrees = np.degrees(np.arctan2(*sectors.WHEEL[::-1])).round(2).reshape(8, -1) % 360
    assert (degrees // 45 == np.arange(8)[:, None]).all()


@pytest.mark.parametrize(("polar_mm", "sign"), [(30, -1), (44, 1)])
def test_the_wedges_tell_a_pole_of_the_body_from_other_peel(polar_mm, sign):
    spread = spread_of([36, 36, polar_mm], seed=3)
    views, _ = extract(MirrorCapture(ellipsoid_frame(spread), CHAMBER), 1.0)
    axis = np.linalg.eigh(spread)[1][:, 0 if sign < 0 else 2]
    view = int((axis @ views.poses["axes"])[:, 2].argmax())
    pose = views.poses[view]
    pole = np.linalg.solve(pose["shape"], axis @ pose["axes"])
    u, v, _ = pole / np.linalg.norm(pole)

    def cues(u, v):
        return sectors.sector_features(views, candidate_at(u, v, view))[0, :, -4:]

    strain = np.square([36, 36, polar_mm]) / np.trace(spread) * 3 - 1
    size = np.linalg.norm(strain) + 0.01
    known, log_size, stretch, log_shear = cues(u, v).T
    assert known.all() and np.exp(log_size) == pytest.approx(size, abs=0.01)
    assert stretch == pytest.approx(sign * abs(strain[2]) / size, abs=0.01)
    assert np.exp(log_shear).max() < 0.04 and np.exp(cues(u - np.sign(u) * 0.4, v)[0, 3]) > 0.3
    views.poses["axes"] = 0  # as in a photo
    assert not cues(u, v).any()


@pytest.mark.parametrize(("seen_mm2", "radius_mm"), [(20, 6.5), (154, 7.0)])
def test_a_stem_is_as_wide_as_the_masks_or_the_network_say(seen_mm2, radius_mm):
    candidate = candidate_at(0, 0)
    candidate["seen_mm2"] = seen_mm2
    # Neither size alone would beat the defect.
    logits = [0.3, -30, *(0 if reach in (6, 7) else -30 for reach in sectors.REACHES_MM), -30]
    model = replace(MODEL, stem=lambda _: np.array([logits]))

    [found], _ = ends.find_ends(model, ball_views(), candidate)

    assert ends.end_odds(model, ball_views(), candidate).stem == pytest.approx([np.log(2) - 0.3])
    assert stem_radius_mm(found) == pytest.approx(radius_mm, abs=0.01)
    assert candidate["seen_mm2"] == seen_mm2


def test_the_stem_carries_the_chance_that_rot_rings_it():
    logits = [-30, -30, np.log(3), *[-30] * (len(sectors.REACHES_MM) - 1), 0]
    model = replace(MODEL, stem=lambda _: np.array([logits]))
    [found], _ = ends.find_ends(model, ball_views(), candidate_at(0, 0))
    assert found["rot"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("logits", "mirrors", "area_mm2", "stems", "harmless"),
    [
        pytest.param([DEFECT, (0, -9, 3), STEM], True, 20, [2], [2], id="one stem"),
        pytest.param([BLOSSOM, (0, 5, 9), (0, 2, -9)], True, 20, [1], [0, 1], id="one blossom end"),
        pytest.param([BLOSSOM, STEM], True, 40, [1], [1], id="too large for a blossom end"),
        pytest.param([(0, -9, -1), DEFECT], True, 20, [0], [0], id="six views show the stem"),
        pytest.param([(0, -9, 1), DEFECT], False, 80, [], [], id="a photo may not"),
        pytest.param([(0, -9, 1), DEFECT], False, 20, [0], [0], id="little at stake"),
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
