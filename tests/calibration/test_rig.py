from itertools import product

import cv2
import numpy as np
import pytest

from gradingd.calibration.rig import measure_rig
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from hwsim.fruit.body import ball, grow
from hwsim.fruit.crop import Crop
from hwsim.render.optics import Conditions
from tests.calibration.rigs import OTHER_RIG, frames

BALLS = [ball(70)] * 6


def facings(chamber):
    return [(window.side, window.right, window.down) for window in chamber.windows]


def upside_down(chamber):
    """The rig that no ball can tell from this one."""

    def flipped(axis):
        return {"+": "-", "-": "+"}[axis[0]] + axis[1]

    def turned(window):
        right, down = (flipped(a) if a[1] == "z" else a for a in (window.right, window.down))
        side = window.side if window.side[1] == "z" else flipped(window.side)
        return window.model_copy(update={"side": side, "right": right, "down": down})

    return chamber.model_copy(update={"windows": tuple(map(turned, chamber.windows))})


@pytest.mark.parametrize("true", [Chamber(), OTHER_RIG])
def test_a_moving_ball_gives_the_scales_gains_and_facings(true):
    rig = measure_rig(frames(BALLS, true), 70, [], pytest.fail)

    assert (rig.chamber.width, rig.chamber.height) == (true.width, true.height)
    assert rig.chamber.gains == pytest.approx((1 / 1.08, 1, 1 / 0.78), rel=0.02)
    assert facings(rig.chamber) == facings(true)
    for found, window in zip(rig.chamber.windows, true.windows, strict=True):
        assert found.mm_per_px == pytest.approx(window.mm_per_px, rel=0.002)
        reach_px = 58 / window.mm_per_px
        x, y = window.x + window.width / 2, window.y + window.height / 2
        assert found.x < x - reach_px < x + reach_px < found.x + found.width
        assert found.y < y - reach_px < y + reach_px < found.y + found.height
    [doubt] = rig.doubts
    assert "which way up" in doubt


@pytest.mark.parametrize(("true", "scatter_mm"), [(upside_down(OTHER_RIG), 1), (OTHER_RIG, 0)])
def test_fruit_settles_what_the_ball_cannot(true, scatter_mm):
    balls = list(frames(BALLS, true, scatter_mm=scatter_mm))
    fruit = frames([grow(3, number, Crop()) for number in range(20)], true)

    guessed = measure_rig(balls, 70, [], pytest.fail)
    settled = measure_rig(balls, 70, fruit, pytest.fail)

    assert facings(guessed.chamber) != facings(true)
    assert "--fruit" in guessed.doubts[0]
    assert (facings(settled.chamber), settled.doubts) == (facings(true), [])


def test_frames_without_the_ball_are_named_and_left_out():
    good = list(frames(BALLS[:2], OTHER_RIG))
    hidden = good[0][1].copy()
    hidden[:170, :340] = 8
    others = [("hidden", hidden), ("small", hidden[:500]), *frames([ball(50)], OTHER_RIG)]
    skipped = []

    assert measure_rig(good + others, 70, [], skipped.append).frames == 2

    assert skipped[0].startswith("hidden: 5 round views")
    assert skipped[1].startswith("small: this frame is 700×500")
    assert "one ball" in skipped[2]


def test_no_ball_is_refused():
    with pytest.raises(InputError, match="no frame shows the ball"):
        measure_rig([("dark", np.zeros((99, 99, 3), np.uint8))], 70, [], print)


@pytest.mark.parametrize(
    ("lamp", "cause"),
    [(Conditions(lamp_colour=(1.3, 0.7, 0.1)), "coloured"), (Conditions(lamp_gain=3), "burnt out")],
)
def test_a_ball_that_cannot_show_the_lamps_colour_leaves_the_gains_alone(lamp, cause):
    rig = measure_rig(frames(BALLS[:1], OTHER_RIG, lamp), 70, [], pytest.fail)
    assert rig.chamber.gains == (1, 1, 1)
    assert cause in rig.doubts[0]


def test_views_that_stand_exactly_in_columns_are_told_apart():
    frame = np.zeros((600, 400, 3), np.uint8)
    for x, y in product((100, 300), (100, 300, 500)):
        cv2.circle(frame, (x, y), 60, (150, 150, 150), cv2.FILLED)

    assert measure_rig([("1", frame), ("2", frame)], 70, [], pytest.fail).frames == 2
