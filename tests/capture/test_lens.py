from functools import cache

import numpy as np
import pytest

from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.control.sensors.camera_watch import CameraWatch
from gradingd.fruit import Reason
from tests.capture.rolled import Run


@cache
def one_line():
    return Run(seed=5, count=10, camera={"height": 256, "lines_px": [128]}, single_share=1)


@pytest.mark.parametrize(
    ("speck", "last_three"),
    [(None, None), ((640, 128), Reason.FIXED_MARK), ((303, 161), Reason.FIXED_MARK)],
)
def test_a_speck_on_the_lens_is_a_fixed_mark_from_the_eighth_fruit_on(speck, last_three):
    run, watch = one_line(), CameraWatch()
    follower, light = CarrierFollower(run.camera, 100, 0.87), np.ones((256, 1280, 1), np.float32)
    if speck:
        y, x = np.indices(light.shape[:2])
        light[np.hypot(x - speck[0], y - speck[1]) < 5] = 0.6

    fruit = []
    for number, pixels in run.frames.items():
        fruit += follower.see((pixels * light).astype(np.uint8), number / 3, number)

    found = [watch.check(each.look) for each in fruit + follower.finish() if each.look]
    assert found == [None] * 7 + [last_three] * 3
