from collections import Counter
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

from gradingd.capture.images import Photo
from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.capture.rollers.edges import Ellipse
from gradingd.capture.rollers.motion import MotionFollower
from gradingd.capture.rollers.still import every_fruit
from gradingd.capture.rollers.track import Track
from gradingd.config.roller_camera import RollerCamera
from gradingd.fruit import NOMINAL_SURFACE_MM2, Box, Reason
from tests.capture.rolled import Run, usual_run
from tests.drawn import BLACK, ORANGE, drawn_fruit, ellipse

ONE_LINE = {"height": 256, "lines_px": [128]}
WIDE_LINE = {"height": 352, "lines_px": [176]}


@cache
def stalled_run():
    return Run(seed=2, count=2, camera=WIDE_LINE, stalled_share=1)


def by_carrier(frames, camera):
    follower = CarrierFollower(camera, 100, 0.87)
    reported = [each for k, pixels in frames.items() for each in follower.see(pixels, k / 3, k)]
    reported += follower.finish()
    numbers = range(reported[0].carrier, reported[-1].carrier + 1)
    assert [(each.line, each.carrier) for each in reported] == [
        (line, number) for number in numbers for line in range(len(camera.lines_px))
    ]
    empty = (Reason.NO_FRUIT, Reason.NO_FRAME)
    return {(e.line, e.carrier): e for e in reported if e.inspection.unfit not in empty}


def by_motion(frames):
    follower = MotionFollower(0.87)
    return [each for pixels in frames for each in follower.see(Photo(pixels))] + follower.finish()


def reasons(fruit):
    return {key: each.inspection.unfit for key, each in fruit.items()}


@pytest.mark.parametrize("travel", ["+x", "-y"])
def test_each_fruit_comes_once_with_its_size_and_the_peel_that_was_seen(travel):
    run, camera = usual_run(), RollerCamera()
    frames = run.frames
    if travel == "-y":
        camera = RollerCamera(width=640, height=1280, travel=travel)
        frames = {k: np.rot90(pixels) for k, pixels in frames.items() if k % 7}  # and some are lost

    fruit = by_carrier(frames, camera)

    assert reasons(fruit) == dict.fromkeys(run.truth)
    for key, each in fruit.items():
        size, true = each.inspection.measurements, run.truth[key]
        assert size.diameter_mm == pytest.approx(true.truth.measurements.diameter_mm, abs=2)
        assert size.mass_g == pytest.approx(true.truth.measurements.mass_g, rel=0.07)
        assert size.coverage_pct == pytest.approx(true.coverage_pct, abs=5)
        assert 0.82 < each.views.area_mm2.sum() / NOMINAL_SURFACE_MM2 < 1


def test_the_views_lie_to_each_other_as_the_fruit_turned():
    run = usual_run()
    for key, each in by_carrier(run.frames, run.camera).items():
        sights = each.views.poses["axes"][:, :, 2]
        to_lens = np.column_stack([each.views.poses["centre"] - (640, 320), [2000] * len(sights)])
        turns = [run.truth[key].turns.get(frame) for frame in each.view_frames]
        whole = [view for view, turn in enumerate(turns) if turn is not None]
        true = np.array([to_lens[k] @ turns[k] / np.linalg.norm(to_lens[k]) for k in whole])
        assert sights[whole] @ sights[whole].T == pytest.approx(true @ true.T, abs=0.15)
        assert np.abs(sights[:, 0]).max() < 0.5  # it rolls about x


def test_stalled_fruit_and_doubles_get_no_grade():
    doubles = Run(seed=2, count=2, camera=WIDE_LINE, single_share=0, double_share=0.3)
    for run, reason in ((stalled_run(), Reason.LOW_COVERAGE), (doubles, Reason.DOUBLE)):
        assert reasons(by_carrier(run.frames, run.camera)) == dict.fromkeys(run.truth, reason)


@pytest.mark.parametrize(
    ("gain", "floor", "reason"),
    [
        (0.1, 0, Reason.DARK),
        (0.04, 0, Reason.DARK),
        (0, 0, Reason.DARK),
        (0, 250, Reason.WASHED_OUT),
    ],
)
def test_no_loaded_carrier_passes_as_empty_in_bad_light(gain, floor, reason):
    run = stalled_run()
    noise = np.random.default_rng(0).integers(0, 5, (352 + 9, 1280, 3), np.uint8)
    frames = {
        k: cv2.convertScaleAbs(pixels, None, gain, floor) + noise[k % 9 :][:352]
        for k, pixels in run.frames.items()
    }
    fruit = reasons(by_carrier(frames, run.camera))
    assert {fruit.get(key) for key in run.truth} == {reason}


def test_empty_black_rollers_are_not_taken_for_failed_lamps():
    run = stalled_run()
    empty = cv2.convertScaleAbs(run.frames[max(run.frames)], None, 0.5)
    assert empty.max() < 36
    assert by_carrier({k: empty + np.uint8(k % 2) for k in range(24)}, run.camera) == {}


def test_peel_that_is_too_even_turns_as_the_rollers_do():
    camera, rng = RollerCamera(**ONE_LINE), np.random.default_rng(0)
    fruit = ellipse((2600, 256), (1300, 128), (73, 73))[..., None] < 1
    strip = np.where(fruit, ORANGE, BLACK).astype(np.uint8)
    frames = {
        k: strip[:, left : left + 1280] + rng.integers(0, 6, (256, 1280, 3), np.uint8)
        for k in range(-9, 10)
        for left in [660 - round(k * 200 / 3)]
    }
    [only] = by_carrier(frames, camera).values()
    assert (only.carrier, only.inspection.unfit) == (0, None)
    assert only.inspection.measurements.coverage_pct == pytest.approx(85, abs=3)

    [only] = by_motion(frames.values())  # where nothing tells the turn, none is claimed
    assert only.views.count > 1
    assert only.inspection.measurements.coverage_pct is None


@pytest.mark.parametrize("reason", [Reason.STALE, Reason.BAD_FRAME])
def test_no_carrier_passes_as_empty_or_inspected_while_the_camera_fails(reason):
    run = usual_run()
    start = min(run.frames) + 24
    wrong = run.frames[start] if reason is Reason.STALE else run.frames[start][:, :-2]
    frames = {k: pixels if k <= start else wrong for k, pixels in run.frames.items()}

    fruit = reasons(by_carrier(frames, run.camera))

    later = [key for key in run.truth if 3 * key[1] > start]
    assert len(later) > 4
    assert {fruit[key] for key in later} == {reason}


def test_a_fruit_that_falls_back_into_the_next_carrier_is_not_graded_in_the_one_that_it_left():
    run = Run(seed=1, count=1, camera=ONE_LINE)
    [(_, carrier)] = run.truth
    hop = 3 * carrier + 5
    frames = {k: run.frames[k if k < hop else k - 3] for k in run.frames}
    frames = {k: pixels + np.uint8(k % 2) for k, pixels in frames.items()}

    fruit = reasons(by_carrier(frames, run.camera))

    assert fruit.get((0, carrier), Reason.NO_FRUIT) is not None
    assert (0, carrier + 1) in fruit


def test_a_video_gives_each_fruit_once_though_it_is_turned_and_frames_are_lost_or_repeated():
    run = usual_run()
    numbers = [k for k in run.frames for _ in range((1, 1, 0, 1, 2, 1, 1, 0, 0, 1, 1)[k % 11])]

    reported = by_motion(np.rot90(run.frames[k], 2) for k in numbers)

    counts = Counter()
    for each in reported:
        [key] = {
            (int(box.top < 320), round(numbers[frame] / 3 + (box.left + box.width / 2 - 640) / 200))
            for frame, box in each.boxes.items()
        }
        counts[key] += 1
        assert each.inspection.measurements.coverage_pct > 70
    assert counts == dict.fromkeys(run.truth, 1)


@pytest.mark.parametrize("part", [slice(14), slice(-14, None)], ids=["end", "start"])
def test_fruit_that_a_video_shows_for_only_part_of_its_turn_is_counted_but_not_inspected(part):
    run = usual_run()
    numbers = list(run.frames)[part]
    shown = [len(true.boxes.keys() & numbers) for true in run.truth.values()]

    reported = by_motion(run.frames[k] for k in numbers)

    assert len(reported) == pytest.approx(sum(map(bool, shown)), abs=1)
    brief = [each for each in reported if len(each.boxes) < 6]
    assert len(brief) >= 2
    assert {each.inspection.unfit for each in brief} == {Reason.LOW_COVERAGE}


def test_a_video_inspects_fruit_that_does_not_turn_only_if_that_is_usual_in_it():
    stalled, usual = stalled_run(), usual_run()
    assert [each.inspection.unfit for each in by_motion(stalled.frames.values())] == [None, None]

    pairs = zip(usual.frames.values(), stalled.frames.values(), strict=False)
    reported = by_motion(map(np.vstack, pairs))

    assert all(each.boxes for each in reported)  # nothing on the border is taken for a fruit
    below = [each for each in reported if next(iter(each.boxes.values())).top > 640]
    assert [each.inspection.unfit for each in below] == 2 * [Reason.LOW_COVERAGE]


def test_a_high_frame_rate_gives_the_turns_of_a_usual_one():
    run = Run(seed=611, count=3, camera=ONE_LINE | {"width": 640}, frames_per_pitch=12)
    jpegs = (
        cv2.imencode(".jpg", p, [cv2.IMWRITE_JPEG_QUALITY, 35])[1] for p in run.frames.values()
    )

    given = by_motion(cv2.imdecode(each, cv2.IMREAD_COLOR) for each in jpegs)

    assert all(each.views for each in given)  # no fruit can turn fully in so short a picture
    assert [each.inspection.measurements.coverage_pct for each in given] == [
        pytest.approx(true.coverage_pct, abs=6) for true in run.truth.values()
    ]


def test_a_fruit_with_no_pattern_may_be_turned_in_its_place_for_a_long_time():
    rng = np.random.default_rng(0)
    fruit = np.where(ellipse((200, 200), (100, 100), (60, 60))[..., None] < 1, ORANGE, BLACK)
    frames = ((fruit + rng.integers(0, 6, fruit.shape)).astype(np.uint8) for _ in range(150))
    [only] = by_motion(frames)
    assert (only.views.count > 1, only.inspection.measurements.coverage_pct) == (True, None)


def test_a_fruit_that_stays_keeps_a_bounded_number_of_boxes():
    track = Track(Ellipse(50, 50, 20, 0, 20))
    for frame in range(5000):
        track.add_box(frame, Box(30, 30, 40, 40))
    assert len(track.boxes) <= 1000
    assert {0, 4999} <= track.boxes.keys()


def test_a_photo_gives_each_fruit_in_reading_order_and_names_those_that_are_cut_or_hidden():
    size = (900, 520)
    picture = drawn_fruit(size=size, centre=(300, 130), half_axes=(80, 76))
    for centre, peel in [
        ((40, 130), ORANGE),
        ((560, 140), ORANGE),
        ((300, 380), ORANGE),
        ((400, 390), (225, 170, 40)),
    ]:
        inside = ellipse(size, centre, (80, 76)) < 1
        picture[inside] = drawn_fruit(peel, size=size, centre=centre, half_axes=(80, 76))[inside]

    fruit = every_fruit(Photo(picture, 2.0), 0.25, 0.87)

    unfit = [each.inspection.unfit for each in fruit]
    assert unfit == [Reason.CLIPPED, None, None, Reason.DOUBLE, None]
    assert fruit[1].boxes[0] == pytest.approx((440, 108, 320, 304), abs=4)
    assert fruit[1].inspection.measurements.diameter_mm == pytest.approx(80, abs=1)


def test_all_whole_fruit_is_found_on_real_rollers(photos):
    for name, most_hidden in (("2.bmp", 0), ("4.bmp", 3)):
        pixels = np.asarray(Image.open(photos / "rollers" / name).convert("RGB"))
        unfit = Counter(each.inspection.unfit for each in every_fruit(Photo(pixels), None, 0.87))
        assert unfit[None] + unfit[Reason.DOUBLE] == 8
        assert unfit[Reason.DOUBLE] <= most_hidden
