from random import Random

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.capture.finder import Finder, Found, shipped_finder
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.capture.outline import mend, refine
from gradingd.capture.photo_views import extract_photos, view_of
from gradingd.capture.views import Views
from gradingd.fruit import Reason
from hwsim.render.backgrounds import surface
from hwsim.render.camera import random_camera
from hwsim.render.scenes import Place, Scene, Stock, lone_fruit
from tests.drawn import BLACK, BLUE, GREY, LEMON, ORANGE, ROTTEN, WHITE, drawn_fruit, ellipse

BACKGROUNDS = [WHITE, GREY, BLUE, BLACK, (225, 210, 185)]
one_fruit, every_fruit = shipped_finder().one_fruit, shipped_finder().every_fruit


@pytest.fixture(scope="module")
def stock():
    return Stock(seed=901, peels=12)


def overlap(pixels, centre=(200, 150), half_axes=(100, 95)):
    fruit = one_fruit(pixels)
    assert not isinstance(fruit, Reason), fruit
    corners = np.rint(16 * (fruit.outline - 0.5)).astype(np.int32)
    found = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [corners], 1, shift=4) > 0
    true = ellipse(pixels.shape[1::-1], centre, half_axes) < 1
    return (found & true).sum() / (found | true).sum()


def extracted(pixels):
    return extract_photos(PhotoCapture((Photo(pixels),)), 1.0, None)


def laid_out(stock, places, number=0, side=400):
    """Fruit on grey card, each at (x, y, radius), from the back to the front."""
    scene = Scene(np.full((side, side, 3), 0.5, np.float32))
    for index, (x, y, radius_px) in enumerate(places):
        sprite = stock.fruit[7 * (number + index) % len(stock.fruit)]
        scene.add_fruit(sprite, Place(np.array([x, y], float), radius_px, turn=index))
    return scene


def test_fruit_is_found_to_a_pixel_or_two_in_any_scene_through_any_camera(stock):
    rng, cameras, errors_px = np.random.default_rng(0), Random(0), []
    for _ in range(40):
        scene = lone_fruit(stock, 320, 95, rng)
        fruit = one_fruit(random_camera(cameras).take(scene.pixels(), rng))
        if not isinstance(fruit, Reason):
            errors_px.append(np.abs(scene.outside_px(fruit.outline)).mean())
    assert len(errors_px) >= 37
    assert np.median(errors_px) < 1
    assert np.quantile(errors_px, 0.75) < 3


@pytest.mark.parametrize("error_px", [-3, 3])
def test_a_rough_outline_moves_to_the_edge(error_px):
    turns = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    centre, ring = np.array([200.5, 150.5]), np.column_stack([np.cos(turns), np.sin(turns)])
    rough = (centre + (95 + error_px) * ring).astype(np.float32)
    fine = refine(drawn_fruit(behind=GREY, half_axes=(95, 95)), rough, 7.0)
    assert np.abs(np.hypot(*(fine - centre).T) - 95).max() < 1


@pytest.mark.parametrize("behind", BACKGROUNDS)
@pytest.mark.parametrize("peel", [ORANGE, LEMON, ROTTEN])
def test_any_citrus_is_cut_from_any_plain_background_without_its_shadow(peel, behind):
    assert overlap(drawn_fruit(peel, behind)) > 0.97


@pytest.mark.parametrize("behind", BACKGROUNDS)
@pytest.mark.parametrize("blemish", [(25, 20, 18), (235, 235, 230), (150, 155, 150)])
def test_rot_and_mould_at_the_limb_stay_inside_and_are_searched(behind, blemish):
    pixels = drawn_fruit(behind=behind, spots=[(110, 130, 60, blemish)])
    assert overlap(pixels) > 0.95
    assert one_fruit(pixels).covers == ()


@pytest.mark.parametrize("centre", [(95, 90), (60, 150), (330, 230)])
def test_fruit_may_cross_the_edge(centre):
    assert overlap(drawn_fruit(behind=WHITE, centre=centre), centre) > 0.96


def test_the_rim_of_a_fruit_gets_no_grade():
    assert one_fruit(drawn_fruit(centre=(-20, 150))) in (Reason.CLIPPED, Reason.NO_FRUIT)


@pytest.mark.parametrize("radius_px", [16, 31, 50])
def test_a_small_fruit_in_a_large_photo_keeps_a_fine_outline(radius_px):
    place = {"centre": (800, 200), "half_axes": (radius_px, radius_px)}
    fruit = one_fruit(drawn_fruit(behind=GREY, size=(1000, 750), **place))
    assert np.abs(np.hypot(*(fruit.outline - (800.5, 200.5)).T) - radius_px).max() < 1.5


def test_a_fruit_with_red_and_blue_swapped_is_found():
    assert overlap(drawn_fruit(behind=GREY)[..., ::-1]) > 0.97


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize("apart_px", [105, 160, 210])
def test_two_fruit_are_a_double_whether_they_overlap_touch_or_lie_apart(stock, apart_px, number):
    scene = laid_out(stock, [(95, 200, 80), (95 + apart_px, 200, 80)], number)
    assert one_fruit(scene.pixels()) is Reason.DOUBLE


@pytest.mark.parametrize("other", [(350, 50, 40), (405, 120, 110)])
def test_a_small_or_cut_off_neighbour_is_passed_over(stock, other):
    fruit = one_fruit(laid_out(stock, [other, (190, 220, 120)]).pixels())
    assert fruit.area_px == pytest.approx(np.pi * 120**2, rel=0.06)


def test_every_fruit_of_two_crowded_rows_is_found_once(stock):
    places = [(50 + 78 * column, y, 40) for y in (200, 420) for column in range(7)]
    found = every_fruit(laid_out(stock, places, side=640).pixels())
    assert len(found) == len(places)
    for x, y, radius_px in places:
        [fruit] = [each for each in found if each.holds(x, y)]
        assert fruit.area_px == pytest.approx(np.pi * radius_px**2, rel=0.12)


def test_what_a_leaf_hides_is_neither_searched_nor_shown():
    pixels = drawn_fruit(behind=WHITE)
    outline = one_fruit(pixels).outline
    leaf = np.array([(60, 20), (130, 50), (190, 130), (120, 100)], np.float32)
    cv2.fillPoly(pixels, [leaf.astype(np.int32)], (30, 80, 20))
    views = Views.blank(2)
    view_of(views, 0, Photo(pixels), Found(outline))
    view_of(views, 1, Photo(pixels), Found(outline, (leaf,)))

    green = (views.pixels[0, 0] < 100).reshape(32, 4, 32, 4).any(axis=(1, 3))
    assert np.sum(green & (views.facing[0] > 0)) > 30
    assert not views.facing[1][green].any()
    assert views.pixels[1, 0].min() > 150
    assert 0.8 < views.area_mm2[1].sum() / views.area_mm2[0].sum() < 0.95
    whole = np.array([(0, 0), (400, 0), (400, 200), (0, 200)], np.float32)
    assert view_of(views, 1, Photo(pixels), Found(outline, (whole,))) is Reason.CLIPPED


def test_most_leaves_over_a_fruit_are_seen(stock):
    seen = []
    for number, leaf in enumerate(stock.leaves):
        scene = laid_out(stock, [(220, 220, 130)], number)
        scene.add_cover(leaf, Place(np.array([125.0, 125.0]), 110, turn=0.7))
        fruit = one_fruit(scene.pixels())
        covers = () if isinstance(fruit, Reason) else fruit.covers
        seen.append(any(cv2.pointPolygonTest(each, (140, 138), False) > 0 for each in covers))
    assert np.mean(seen) >= 0.5


def test_a_bite_is_mended_unless_something_lies_in_it_and_a_waist_parts_two_fruit():
    turns = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    ring, free = np.column_stack([np.cos(turns), np.sin(turns)]), np.zeros((48, 48), np.float32)
    bitten = (24 + ring * np.where(np.abs(turns - 2) < 0.4, 9, 15)[:, None]).astype(np.float32)
    [whole], [left] = mend(bitten, free), mend(bitten, free + 1)
    assert np.hypot(*(whole - 24).T) == pytest.approx(15, abs=0.2)
    assert np.array_equal(left, bitten)

    along = 8 * np.abs(ring[:, :1])  # two discs of radius 12, whose centres are 16 apart
    pair = (24 + ring * (along + np.sqrt(along**2 + 80))).astype(np.float32)
    centres = sorted(half[:, 0].mean() for half in mend(pair, free))
    assert centres == pytest.approx([16, 32], abs=2)


def test_leaves_and_bare_surfaces_hold_no_fruit(stock):
    rng, mistakes = np.random.default_rng(1), 0
    for leaf in stock.leaves:
        scene = Scene(surface(240, rng))
        mistakes += len(every_fruit(scene.pixels()))
        scene.add_cover(leaf, Place(np.array([120.0, 120.0]), 90, turn=rng.uniform(0, 7)))
        mistakes += len(every_fruit(scene.pixels()))
    assert mistakes <= 1


def test_bad_exposure_is_named():
    assert extracted(drawn_fruit() // 10) is Reason.DARK
    assert extracted(np.zeros((300, 400, 3), np.uint8)) is Reason.DARK
    assert extracted(cv2.convertScaleAbs(drawn_fruit(LEMON), alpha=1.3)) is Reason.WASHED_OUT
    # Burnt out to a flat disc, it might as well be a plate.
    burnt = extracted(cv2.convertScaleAbs(drawn_fruit(), alpha=3))
    assert burnt in (Reason.WASHED_OUT, Reason.NO_FRUIT)


@given(
    st.tuples(*[st.integers(0, 255)] * 3),
    st.tuples(st.integers(1, 300), st.integers(1, 300)),
    st.sampled_from([0, 4]),
    st.sampled_from([0, 0.4]),
)
def test_a_blank_image_holds_no_fruit(colour, size, noise, vignette):
    light = 1 - vignette * ellipse(size, np.divide(size, 2), size)[..., None] ** 2 * 2
    pixels = np.random.default_rng(0).normal(light * colour, noise)
    assert one_fruit(np.clip(pixels, 0, 255).astype(np.uint8)) is Reason.NO_FRUIT


@given(st.integers(0, 10_000))
def test_any_clutter_gives_a_reason_or_a_view_with_peel_in_it(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 256, (*rng.integers(1, 12, 2), 3), np.uint8)
    blocks[rng.random(blocks.shape[:2]) < rng.random()] = 0
    result = extracted(cv2.resize(blocks, rng.integers(20, 400, 2), interpolation=seed % 2))
    assert isinstance(result, Reason) or 0 < result[0].area_mm2.sum() < 20_000


def test_training_gives_a_network_that_the_finder_runs():
    training = pytest.importorskip("hwsim.training.finder")
    graph = training.train_finder(seed=1, size=0.0003)
    assert Finder(graph).every_fruit(np.zeros((90, 200, 3), np.uint8)) == []


def test_real_photos(photos):
    def each(find, pattern):
        return [find(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in photos.glob(pattern)]

    def whole_fruit(pixels):
        return sum(fruit.cut_share(pixels) < 0.05 for fruit in every_fruit(pixels))

    assert each(one_fruit, "no-fruit/*") == [Reason.NO_FRUIT] * 31
    # Of the four leaves, a broad, blotched yellow one passes for a fruit.
    assert each(one_fruit, "leaves/*").count(Reason.NO_FRUIT) >= 3
    assert [type(fruit) for fruit in each(one_fruit, "plates/*/*")] == [Found] * 184
    assert each(whole_fruit, "rollers/*.bmp") == [8, 8]
