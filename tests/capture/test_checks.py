"""The checks of a single picture, and of a camera's pictures against each other."""

from functools import cache
from random import Random

import cv2
import numpy as np
import pytest

from gradingd.capture.checks import look_at
from gradingd.capture.extraction import extract
from gradingd.capture.images import MirrorCapture, Photo, PhotoCapture
from gradingd.config.chamber import Chamber
from gradingd.config.settings import Config
from gradingd.control.sensors.camera_watch import CameraWatch, LightWatch
from gradingd.fruit import Reason
from gradingd.look import Look
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import first_launch, launches
from hwsim.render.camera import random_camera
from hwsim.rig import Rig
from hwsim.scenario import Scenario
from tests.drawn import BLACK, WHITE, drawn_fruit


@cache
def frames():
    rig = Rig(Config(), Scenario(), 3, count=16)
    return [expose(rig, launch).pixels for launch in launches(rig)]


def mirrors(frame):
    return MirrorCapture(np.ascontiguousarray(frame), Chamber())


def photo(pixels, mm_per_px=None):
    return PhotoCapture((Photo(np.ascontiguousarray(pixels)),), mm_per_px)


def unfit(capture):
    return extract(capture, 0.87)[1].unfit


def look(capture, source=None):
    return look_at(capture, extract(capture, 0.87)[0], source)


def blurred(pixels, sigma_px):
    return cv2.GaussianBlur(pixels, (0, 0), sigma_px)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frame: blurred(frame, 1.8), None),
        (lambda frame: blurred(frame, 4.5), Reason.BLURRED),
        (lambda frame: cv2.blur(frame, (20, 1)), Reason.BLURRED),
        (lambda frame: cv2.blur(frame, (1, 20)), Reason.BLURRED),
        (lambda frame: frame[..., ::-1], Reason.SWAPPED_CHANNELS),
        (lambda frame: frame[..., [0, 2, 1]], Reason.WRONG_COLOUR),
        (lambda frame: frame[..., [1, 1, 1]], Reason.WRONG_COLOUR),
    ],
)
def test_frame_is_refused_for_what_spoilt_it(spoil, reason):
    assert {unfit(mirrors(spoil(frame))) for frame in frames()[:4]} == {reason}


def test_any_camera_passes():
    rng, noise = Random(1), np.random.default_rng(1)
    assert not any(unfit(mirrors(random_camera(rng).take(frame, noise))) for frame in frames())


def test_scenario_may_give_each_line_a_camera():
    def paleness(camera):
        rig = Rig(Config(), Scenario(optics={"camera": camera}), 3)
        red, _, blue = look(mirrors(expose(rig, first_launch(rig)).pixels)).colour
        return blue / red

    assert paleness({"saturation": 0.5}) > 2 * paleness(None)
    assert paleness("random") == paleness("random") != paleness(None)


@pytest.mark.parametrize("behind", [BLACK, WHITE])
def test_smooth_fruit_in_a_photo_passes_until_its_outline_is_blurred(behind):
    pixels = drawn_fruit(behind=behind)
    assert [unfit(photo(blurred(pixels, sigma))) for sigma in (1.5, 6)] == [None, Reason.BLURRED]


@pytest.mark.parametrize(
    ("mm_per_px", "reason"),
    [(0.05, Reason.WRONG_SIZE), (0.16, None), (1.0, None), (10, Reason.WRONG_SIZE)],
)
def test_size_must_be_that_of_a_citrus(mm_per_px, reason):
    assert unfit(photo(drawn_fruit(), mm_per_px)) is reason


def test_photo_with_red_and_blue_swapped_is_told_so():
    window = Chamber().windows[0]
    view = frames()[0][: window.height, : window.width]
    assert (unfit(photo(view)), unfit(photo(view[..., ::-1]))) == (None, Reason.SWAPPED_CHANNELS)


def test_only_a_repeat_of_the_last_few_frames_is_stale():
    looks, watch = [look(mirrors(frame)) for frame in frames()[:5]], CameraWatch()
    found = [watch.check(looks[number]) for number in (0, 1, 0, 1, 2, 3, 4, 0)]
    assert found == [None, None, Reason.STALE, Reason.STALE, None, None, None, None]


def test_photo_from_a_file_has_no_history_but_one_from_a_camera_has():
    assert look(photo(drawn_fruit()), "a.png") is None
    assert look(photo(drawn_fruit())) == look(photo(drawn_fruit()))


def test_mark_that_stays_put_refuses_fruit_until_it_is_cleaned():
    window, watch = Chamber().windows[2], CameraWatch()
    speck = (window.x + window.width // 2 + 20, window.y + window.height // 2 - 30)
    dirty = [cv2.circle(frame.copy(), speck, 6, (70, 60, 50), cv2.FILLED) for frame in frames()]

    assert not any(watch.check(look(mirrors(frame))) for frame in frames())
    assert [watch.check(look(mirrors(frame))) for frame in dirty][-4:] == [Reason.FIXED_MARK] * 4
    assert watch.marked_view == 2
    assert [watch.check(look(mirrors(frame))) for frame in frames()[:8]][-2:] == [None] * 2


def test_blemish_of_one_fruit_that_is_shown_again_and_again_is_no_fixed_mark():
    watch = CameraWatch()
    assert not any(watch.check(Look(n, 90.0, (1, 1, 1), b"\x01")) for n in range(30))


def test_light_watch_tells_a_change_of_light_from_the_scatter_of_fruit():
    rng, watch = Random(4), LightWatch()

    def see(count, *gains):
        for _ in range(count):
            colour = tuple(100 * gain * rng.lognormvariate(0, 0.14) for gain in gains)
            watch.see(Look(0, 0, colour, b""))
            yield watch.drift

    assert not any(see(3000, 1, 1, 1))
    assert list(see(30, 1, 0.75, 0.7))[-1] == pytest.approx((1, 0.75, 0.7), abs=0.1)
    assert list(see(40, 1, 1, 1))[-1] is None
