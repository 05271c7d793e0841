import math
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pytest

from gradingd.capture.extraction import extract
from gradingd.capture.images import Label, MirrorCapture, Photo, PhotoCapture
from gradingd.control.recipe import judge, load_recipe
from gradingd.fruit import NOMINAL_SURFACE_MM2, Reason
from gradingd.inspection import next_step
from gradingd.streams.grader import Grader
from gradingd.vision.cascade import take_step
from gradingd.vision.model import load_model, make_model
from hwsim.fruit import looks
from hwsim.fruit.body import Fruit, grow
from hwsim.fruit.growth import (
    assemble,
    draw_defect,
    draw_end,
    draw_peel,
    facing_rotation,
)
from hwsim.render.camera import Camera
from hwsim.render.optics import Conditions, render
from tests.drawn import drawn_fruit, ellipse
from tests.vision.literal import CHAMBER

MODEL, RECIPE = load_model(None), load_recipe(None)
GRADER = Grader(model=MODEL, recipe=RECIPE)


def capture_of(*fruit, conditions=Conditions()):  # noqa: B008
    placed = [each if isinstance(each, tuple) else (each, (0, 0, 0)) for each in fruit]
    return MirrorCapture(
        render(placed, CHAMBER, conditions, np.random.default_rng(0)).pixels, CHAMBER
    )


def measured(capture):
    return GRADER.inspect(capture)[1].measurements


def grade(measurements):
    return judge(RECIPE, measurements, None).grade


def built(seed, *defects, stem="green", blossom="dot", stem_at=(0, 0, 1), **peel):
    """An orange with these defects, each a label, an area, a kind and a place on the body."""
    rng = Random(seed)
    skin = draw_peel(looks.VARIETIES["valencia"] | peel, rng, flattening=0.01)
    blemishes = [
        spot
        for label, area_mm2, kind, place in defects
        for spot in draw_defect(label, area_mm2, skin, rng, kind, np.array(place, float))
    ]
    ends = [draw_end(looks.STEMS[stem], rng), draw_end(looks.BLOSSOMS[blossom], rng)]
    turn = facing_rotation(np.divide(stem_at, math.hypot(*stem_at)), rng).T
    return Fruit(assemble(skin, ends, blemishes), 1.0, turn, 0.87)


def test_a_crop_gets_its_true_grades_and_sizes():
    crop = [grow(4242, number) for number in range(80)]
    seen = [measured(capture_of(fruit)) for fruit in crop]
    assert sum(grade(s) == fruit.truth().grade for fruit, s in zip(crop, seen, strict=True)) >= 73
    errors_mm = [s.diameter_mm - fruit.diameter_mm for fruit, s in zip(crop, seen, strict=True)]
    assert np.sqrt(np.mean(np.square(errors_mm))) < 0.5


@cache
def badly_blemished():
    scars = [
        (Label.LIGHT, 900, "russet scar", (1, 0, 0)),
        (Label.DECAY, 900, "dark rot", (-1, 0, 0)),
    ]
    return [
        capture_of(built(seed, *scars, (Label.SEVERE, 90, "scab", (0, 0.4, 0.92))))
        for seed in range(12)
    ]


def widest_ends(model):
    """The model, taking any candidate for an end and excusing all that it possibly can."""
    wide = {"min_stem_odds": -1e9, "min_blossom_odds": -1e9, "end_odds_gain": 1e9}
    thresholds = dict(model.stored.thresholds) | wide | {"end_radius_mm": 99, "end_reach_mm": 99}
    return make_model(replace(model.stored, thresholds=tuple(thresholds.items())))


@pytest.mark.parametrize("model", [MODEL, widest_ends(MODEL)], ids=["own", "wide"])
def test_partial_areas_are_lower_bounds(model):
    bounded = 0
    for capture in badly_blemished():
        views, inspection = extract(capture, 0.87)
        steps = []
        while next_step(inspection):
            inspection = take_step(model, views, inspection)
            steps.append(inspection.measurements)
        for partial in steps[:-1]:
            for name in ("light_mm2", "severe_mm2", "decay_mm2", "defect_count"):
                assert (getattr(partial, name) or 0) <= getattr(steps[-1], name) + 1e-6
                bounded += bool(getattr(partial, name))
    assert bounded > 10


@pytest.mark.parametrize(
    "stem_at", [(1, 0, 0), (1, 1, 0), (1, -1, 1)], ids=["face", "seam", "corner"]
)
@pytest.mark.parametrize("stem", ["green", "dark", "socket"])
def test_the_one_stem_is_no_defect_wherever_it_lies(stem, stem_at):
    seen = measured(capture_of(built(1, stem=stem, stem_at=stem_at, blossom="navel")))
    assert [mark.kind for mark in seen.marks].count("stem") == 1
    assert seen.severe_mm2 + seen.decay_mm2 < 8


def test_a_round_defect_does_not_use_up_the_stem():
    fruit = built(2, (Label.SEVERE, 60, "stem mimic", (0, 0, -1)), stem_at=(-1, 0, 0))
    seen = measured(capture_of(fruit))
    sides = {mark.kind: CHAMBER.windows[mark.view].side for mark in reversed(seen.marks)}
    assert sides == {"stem": "-x", "defect": "+x"}
    assert seen.severe_mm2 == pytest.approx(fruit.measurements.severe_mm2, rel=0.25)


@pytest.mark.parametrize("stem_at", [(1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_area_does_not_depend_on_the_viewing_angle(stem_at):
    scab = (Label.SEVERE, 200, "scab", (0, 0, -1))
    crop = [built(seed, scab, stem_at=stem_at) for seed in range(21)]
    ratios = [measured(capture_of(f)).defect_pct / f.measurements.defect_pct for f in crop]
    assert np.median(ratios) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("kind", ["soft rot", "dark rot", "white mould", "felt"])
@pytest.mark.parametrize("area_mm2", [1500, 2 * NOMINAL_SURFACE_MM2], ids=["patch", "widest"])
def test_rot_is_neither_background_nor_perfect(kind, area_mm2):
    fruit = built(4, (Label.DECAY, area_mm2, kind, (0, 0, 1)))
    seen = measured(capture_of(fruit))
    assert grade(seen) == "III"
    if kind != "soft rot" or area_mm2 == 1500:  # a view wholly inside soft rot shows no edge
        assert seen.defect_pct == pytest.approx(fruit.measurements.defect_pct, rel=0.3)
    assert seen.diameter_mm == pytest.approx(fruit.diameter_mm, abs=3)


@pytest.mark.parametrize("colour", [(10, 10, 10), (50, 30, 20), (110, 65, 30), (220, 220, 215)])
@pytest.mark.parametrize("radius_px", [24, 40])
def test_an_even_patch_with_a_sharp_edge_is_no_leaf(radius_px, colour):
    [decision] = GRADER.grade(drawn_fruit(spots=[(215, 140, radius_px, colour)]))
    assert decision.verdict.grade == "III"


def test_a_view_that_answers_for_no_peel_is_not_searched():
    views, _ = extract(badly_blemished()[0], 0.87)
    first, *others = MODEL.steps.flag_views(views)
    views.area_mm2[first] = 0
    assert MODEL.steps.flag_views(views) == tuple(others)


def test_a_fresh_split_is_no_fold():
    crop = [built(seed, (Label.SEVERE, 150, "fresh split", (1, 0, 0))) for seed in range(20)]
    assert sum(grade(measured(capture_of(fruit))) == "I" for fruit in crop) <= 1


def test_a_wholly_green_fruit_goes_down_for_its_colour():
    verdict = judge(RECIPE, measured(capture_of(built(5, ripeness=1.0))), None)
    assert (verdict.grade, verdict.reason) == ("III", Reason.COLOUR)


@pytest.mark.parametrize(
    ("offsets_mm", "conditions", "reason"),
    [
        ([], Conditions(), Reason.NO_FRUIT),
        ([(15, 15, 0), (-15, -15, 0)], Conditions(), Reason.DOUBLE),
        ([(35, 35, 0)], Conditions(), Reason.CLIPPED),
        ([(0, 0, 0)], Conditions(lamp_gain=0.15), Reason.DARK),
        ([(0, 0, 0)], Conditions(failed_lamps=("+x", "+z")), Reason.DARK),
        ([(0, 0, 0)], Conditions(lamp_gain=2.2), Reason.WASHED_OUT),
    ],
)
def test_an_unfit_frame_is_named(offsets_mm, conditions, reason):
    fruit = Fruit(built(6).surface, 0.8, np.eye(3), 0.87)
    capture = capture_of(*((fruit, offset) for offset in offsets_mm), conditions=conditions)
    assert GRADER.inspect(capture)[1].unfit == reason


def test_a_photo_has_marks_in_its_source_pixels_and_millimetres_only_with_a_scale():
    fruit = built(8, stem_at=(1, 0.4, 0))
    window = capture_of(fruit).frame[:384, :341]
    [stem] = [mark for mark in measured(capture_of(fruit)).marks if mark.kind == "stem"]

    plain = measured(PhotoCapture((Photo(window, source_px_per_px=3),)))
    scaled = measured(PhotoCapture((Photo(window, source_px_per_px=3),), mm_per_px=0.4 / 3))

    assert (plain.marks[0].x, plain.marks[0].y) == pytest.approx((3 * stem.x, 3 * stem.y), abs=6)
    assert (plain.diameter_mm, plain.mass_g) == (None, None)
    assert scaled.diameter_mm == pytest.approx(fruit.diameter_mm, rel=0.08)


WHITE_MOULD, GREY_GREEN_MOULD = (222, 222, 216), (140, 160, 140)


def painted(pixels, where, colour):
    mould = np.random.default_rng(0).normal(0, 5, (*where.shape, 1)) + colour
    return np.where(where[..., None], mould, pixels).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("diameter_mm", "colour"), [(10, GREY_GREEN_MOULD), (20, WHITE_MOULD)])
@pytest.mark.parametrize("seed", [11, 12, 13])
def test_a_flat_patch_of_mould_in_the_chamber_is_never_grade_one(seed, diameter_mm, colour):
    frame, window = capture_of(built(seed, stem_at=(0, 1, 0))).frame, CHAMBER.windows[0]
    centre = window.x + window.width / 2 + 10, window.y + window.height / 2 - 15
    patch = ellipse(frame.shape[1::-1], centre, [diameter_mm / 2 / window.mm_per_px] * 2) < 1

    assert grade(measured(MirrorCapture(frame, CHAMBER))) == "I"
    assert grade(measured(MirrorCapture(painted(frame, patch, colour), CHAMBER))) != "I"


@pytest.mark.parametrize(("ground", "depth"), [(10, 0.22), (250, 0.1), (128, 0.1)])
@pytest.mark.parametrize("seed", [11, 12, 13])
def test_mould_at_the_limb_of_a_photo_is_never_grade_one(seed, ground, depth):
    placed, rng = [(built(seed, stem_at=(0, 1, 0)), (0, 0, 0))], np.random.default_rng(0)
    pixels, labels = (each[:384, :341] for each in render(placed, CHAMBER, Conditions(), rng, True))
    photo = np.where(labels[..., None] > 0, pixels, np.uint8(ground))
    left, right = np.flatnonzero(labels.any(axis=0))[[0, -1]]
    cap = (labels > 0) & (np.arange(341) > right - depth * (right - left))

    assert GRADER.grade(photo)[0].verdict.grade == "I"
    assert GRADER.grade(painted(photo, cap, WHITE_MOULD))[0].verdict.grade != "I"


@pytest.mark.parametrize(
    "camera",
    [
        Camera(gamma=1, crosstalk=0.8, bayer=True),
        Camera(saturation=0.6, flare=0.15),
        Camera(white_balance=(0.85, 1, 1.15), gamma=2.8, jpeg_quality=50),
    ],
    ids=["linear", "pale", "cold"],
)
def test_no_camera_makes_sound_peel_rot_or_hides_a_scab(camera):
    def graded(*defects):
        frames = [capture_of(built(seed, *defects)).frame for seed in range(20, 25)]
        taken = [camera.take(frame, np.random.default_rng(0)) for frame in frames]
        return [grade(measured(MirrorCapture(frame, CHAMBER))) for frame in taken]

    assert graded() == ["I"] * 5
    assert "I" not in graded((Label.SEVERE, 90, "scab", (1, 0, 0)))
