import numpy as np
import pytest

from gradingd.capture.images import Label
from gradingd.capture.views import RADIUS_PX, SIDE_PX
from gradingd.learning.examples import Example
from gradingd.learning.stems import _stem_classes
from gradingd.vision import sectors
from tests.vision.literal import ball_views, candidate_at


def stem_in_rot(radius_mm, rot_mm):
    offsets_mm = (np.arange(SIDE_PX) + (1 - SIDE_PX) / 2) * 36.5 / RADIUS_PX
    apart_mm = np.hypot(offsets_mm[:, None], offsets_mm)
    labels = np.full((6, SIDE_PX, SIDE_PX), Label.PEEL, np.uint8)
    labels[0, apart_mm < rot_mm] = Label.DECAY
    labels[0, apart_mm < radius_mm] = Label.STEM
    return Example(ball_views(), labels)


@pytest.mark.parametrize(
    ("radius_mm", "off_mm", "reach_mm"), [(1.5, 0, 2.3), (4.7, 0, 4.3), (4.5, 2, 6), (13, 0, 8.2)]
)
def test_a_stems_size_is_the_reach_from_the_candidate_to_its_far_edge(radius_mm, off_mm, reach_mm):
    [size] = _stem_classes(stem_in_rot(radius_mm, 0), candidate_at(off_mm / 36.5, 0), sectors.WHEEL)

    assert sectors.REACHES_MM[size] == reach_mm


@pytest.mark.parametrize(("rot_mm", "ringed"), [(0, False), (6, True), (20, False)])
def test_only_a_narrow_rot_makes_a_ringed_stem(rot_mm, ringed):
    [kind] = _stem_classes(stem_in_rot(3, rot_mm), candidate_at(0, 0), sectors.WHEEL)
    assert (kind == len(sectors.REACHES_MM)) == ringed
