import numpy as np
import pytest

from gradingd.capture import Label
from gradingd.learning.examples import Example
from gradingd.learning.stems import _stem_classes
from gradingd.vision import sectors
from gradingd.vision.views import RADIUS_PX, SIDE_PX
from tests.vision.literal import ball_views, candidate_at


@pytest.mark.parametrize(
    ("radius_mm", "off_mm", "reach_mm"), [(1.5, 0, 2.3), (4.7, 0, 4.3), (4.5, 2, 6), (13, 0, 8.2)]
)
def test_a_stems_size_is_the_reach_from_the_candidate_to_its_far_edge(radius_mm, off_mm, reach_mm):
    offsets_mm = (np.arange(SIDE_PX) + (1 - SIDE_PX) / 2) * 36.5 / RADIUS_PX
    labels = np.full((6, SIDE_PX, SIDE_PX), Label.PEEL, np.uint8)
    labels[0, np.hypot(offsets_mm[:, None], offsets_mm) < radius_mm] = Label.STEM

    [size] = _stem_classes(
        Example(ball_views(), labels), candidate_at(off_mm / 36.5, 0), sectors.WHEEL
    )

    assert sectors.REACHES_MM[size] == reach_mm
