import numpy as np
import pytest

from gradingd.capture.turning.turns import close_loop


@pytest.mark.filterwarnings("error")
def test_views_of_opposite_sides_close_no_loop_despite_rounding():
    orientations = np.array([np.eye(3), np.diag([1, -1, -1 - 1e-12])])
    before = orientations.copy()
    close_loop(2 * [np.zeros(64 * 64, np.uint32)], orientations)
    assert (orientations == before).all()
