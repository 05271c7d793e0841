import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.capture.cutout import cut_out
from gradingd.fruit import Reason
from tests.drawn import BLACK, BLUE, GREY, LEMON, LIME, ORANGE, ROTTEN, WHITE, drawn_fruit, ellipse

BACKGROUNDS = [WHITE, GREY, BLUE, BLACK, (225, 210, 185)]


def overlap(pixels, centre=(200, 150), half_axes=(100, 95)):
    mask = cut_out(pixels)
    assert not isinstance(mask, Reason), mask
    size = pixels.shape[1::-1]
    found, true = cv2.resize(mask, size) > 127, ellipse(size, centre, half_axes) < 1
    return (found & true).sum() / (found | true).sum()


@pytest.mark.parametrize("behind", BACKGROUNDS)
@pytest.mark.parametrize("peel", [ORANGE, LEMON, LIME, ROTTEN])
def test_any_citrus_is_cut_from_any_plain_background_without_its_shadow(peel, behind):
    assert overlap(drawn_fruit(peel, behind)) > 0.97


@pytest.mark.parametrize("behind", BACKGROUNDS)
@pytest.mark.parametrize("blemish", [(25, 20, 18), (235, 235, 230), (150, 155, 150)])
def test_rot_and_mould_at_the_limb_stay_inside(behind, blemish):
    assert overlap(drawn_fruit(behind=behind, spots=[(110, 130, 60, blemish)])) > 0.93


@pytest.mark.parametrize("behind", [BLACK, BLUE])
def test_a_fruit_wholly_under_mould_is_found(behind):
    assert overlap(drawn_fruit((200, 205, 200), behind)) > 0.95


@pytest.mark.parametrize("centre", [(95, 90), (60, 150), (330, 230)])
def test_fruit_may_cross_the_edge(centre):
    assert overlap(drawn_fruit(behind=WHITE, centre=centre), centre) > 0.96


def test_a_small_fruit_in_a_large_photo_keeps_a_fine_outline():
    place = {"centre": (800, 200), "half_axes": (50, 46)}
    assert overlap(drawn_fruit(behind=GREY, size=(1000, 750), **place), **place) > 0.96


def test_a_stalk_and_black_corners_are_left_out():
    pixels = drawn_fruit(behind=WHITE)
    cv2.line(pixels, (200, 58), (210, 5), (90, 110, 30), 14)
    cv2.fillPoly(pixels, [np.array([(0, 0), (150, 0), (0, 120)])], 0)
    assert overlap(pixels) > 0.97


@pytest.mark.parametrize(("x", "radius_px"), [(250, 70), (320, 70), (230, 50)])
def test_two_fruit_are_a_double_whether_or_not_they_touch(x, radius_px):
    one = drawn_fruit(centre=(115, 150), half_axes=(70, 70))
    other = drawn_fruit(centre=(x, 150), half_axes=(radius_px, radius_px))
    assert cut_out(np.maximum(one, other)) is Reason.DOUBLE


def test_a_band_of_rot_does_not_make_two_fruit():
    pixels = drawn_fruit(behind=GREY)
    pixels[:, 190:210][ellipse((400, 300), (200, 150), (100, 95))[:, 190:210] < 1] = 30
    assert overlap(pixels) > 0.96


def test_bad_exposure_is_named():
    assert cut_out(drawn_fruit() // 10) is Reason.DARK
    assert cut_out(drawn_fruit(spots=[(200, 150, 90, (400, 400, 400))])) is Reason.WASHED_OUT


@given(
    st.tuples(*[st.integers(0, 255)] * 3),
    st.tuples(st.integers(1, 300), st.integers(1, 300)),
    st.sampled_from([0, 4]),
    st.sampled_from([0, 0.4]),
)
def test_a_blank_image_holds_no_fruit(colour, size, noise, vignette):
    light = 1 - vignette * ellipse(size, np.divide(size, 2), size)[..., None] ** 2 * 2
    pixels = np.random.default_rng(0).normal(light * colour, noise)
    assert isinstance(cut_out(np.clip(pixels, 0, 255).astype(np.uint8)), Reason)


@given(st.integers(0, 10_000))
def test_any_clutter_gives_a_reason_or_a_mask_with_something_in_it(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 256, (*rng.integers(1, 12, 2), 3), np.uint8)
    blocks[rng.random(blocks.shape[:2]) < rng.random()] = 0
    found = cut_out(cv2.resize(blocks, rng.integers(20, 400, 2), interpolation=seed % 2))
    assert isinstance(found, Reason) or found.any()


def test_real_concrete_holds_no_fruit_and_every_real_orange_is_found(photos):
    def found(pattern):
        images = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in photos.glob(pattern))
        return [not isinstance(cut_out(image), Reason) for image in images]

    assert found("no-fruit/*") == [False] * 31
    assert found("orange-lesions/*/*") == [True] * 90
