"""From tiles to defects and marks, with no network."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.capture.body import tile_centre
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, TILES, Views
from gradingd.vision import stem
from gradingd.vision.defects import DefectRules, join_tiles, total_areas
from gradingd.vision.marks import MAX_CORNERS, draw_marks
from gradingd.vision.tiles import CANDIDATE, DECAY, LIGHT, SEVERE, STEM, TILE
from tests.vision.literal import ball_views

RULES = DefectRules(0.04, 0.15, 0.7, 1.0, 2.0, 0.6, 45.0, 0.15, 1.0, 100.0, 10.0)
ENDS = stem.EndRules(0.4, 0.0, 0.0, 5.0, 10.0, 14.0, 40.0)
NO_STEMS = np.empty(0, CANDIDATE)
RADIUS_MM = 36.5


def tiles_at(view, places, shares):
    tiles = np.zeros(len(places), TILE)
    tiles["view"], (tiles["row"], tiles["column"]) = view, np.transpose(places)
    for kind, share in shares.items():
        tiles["shares"][:, kind] = share
    return tiles


def cap(views, towards, radius_mm, shares):
    """The tiles, in every view that searches them, of a round patch of the ball."""
    v, u = tile_centre.py_func(np.indices((TILES, TILES)))
    points = np.dstack([u, v, np.sqrt(np.maximum(1 - u * u - v * v, 0))])
    centre, found = np.divide(towards, np.linalg.norm(towards)), []
    for view, pose in enumerate(views.poses):
        near = np.linalg.norm(points @ pose["axes"].T - centre, axis=2) * RADIUS_MM <= radius_mm
        found.append(tiles_at(view, np.argwhere(near & (views.facing[view] > 0)), shares))
    return np.concatenate(found)


def marks_of(views, *tiles):
    ordered = np.sort(np.concatenate(tiles), order=["view", "row", "column"])
    return draw_marks(views, join_tiles(RULES, views, ordered), NO_STEMS)


def separate_sides(count):
    views, ball = Views.blank(count), ball_views()
    views.poses[:], views.facing[:], views.area_mm2[:] = ball.poses[0], 1, 4
    views.poses["axes"] = 0
    return views


@pytest.mark.parametrize(
    "towards", [(1, 0, 0), (1, 1, 0), (1, -1, 1)], ids=["face", "seam", "corner"]
)
@pytest.mark.parametrize("radius_mm", [12, 30])
def test_a_defect_counts_once_however_many_views_show_it(towards, radius_mm):
    views = ball_views()

    [mark] = marks_of(views, cap(views, towards, radius_mm, {SEVERE: 1}))

    assert (mark.kind, mark.defect_class) == ("defect", "severe")
    assert mark.area_mm2 == pytest.approx(np.pi * radius_mm**2, rel=0.15)


def test_defects_apart_keep_their_classes_and_come_largest_first():
    views = ball_views()
    patches = [((1, 0, 0), 5, {LIGHT: 1}), ((1, 1, 0), 9, {DECAY: 1}), ((0, 0, 1), 7, {SEVERE: 1})]
    marks = marks_of(views, *(cap(views, *patch) for patch in patches))
    assert [mark.defect_class for mark in marks] == ["decay", "severe", "light"]


@pytest.mark.parametrize(
    ("radius_mm", "shares", "expected"),
    [
        (8, {LIGHT: 0.7, SEVERE: 0.3}, "light"),
        (8, {LIGHT: 0.6, DECAY: 0.4}, "severe"),
        (8, {LIGHT: 0.3, DECAY: 0.7}, "decay"),
        (5, {LIGHT: 0.85, DECAY: 0.15}, "severe"),
        (8, {LIGHT: 0.85, DECAY: 0.15}, "light"),
        (2.5, {DECAY: 1}, "severe"),
        (4, {STEM: 1}, "severe"),
    ],
)
def test_doubt_goes_down_but_only_sure_rot_condemns(radius_mm, shares, expected):
    views = ball_views()
    [mark] = marks_of(views, cap(views, (1, 0, 0), radius_mm, shares))
    assert mark.defect_class == expected


def test_a_faint_tile_does_not_join_two_defects():
    row = tiles_at(0, [(15, column) for column in range(12, 17)], {LIGHT: 1})
    row["shares"][1:3, LIGHT] = 0.9, 0.1
    areas_mm2 = [mark.area_mm2 for mark in marks_of(ball_views(), row)]
    assert np.divide(areas_mm2, 6) == pytest.approx([2.1, 1.9], abs=0.08)


def test_separate_sides_never_share_a_defect_and_never_exceed_one_fruit():
    views, square = separate_sides(6), np.argwhere(np.ones((3, 3))) + 15
    tiles = np.concatenate([tiles_at(view, square, {LIGHT: 1}) for view in range(6)])

    light_mm2, *_, count = total_areas(views, join_tiles(RULES, views, tiles).each)

    assert count == 6
    assert light_mm2 == pytest.approx(9 / TILES**2 * np.pi * 73**2)


@given(st.lists(st.sampled_from([(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1)]), max_size=7))
def test_an_outline_holds_its_tiles_and_little_else(steps):
    views, places = ball_views(), np.unique(np.cumsum([(14, 15), *steps], axis=0), axis=0)

    [mark] = marks_of(views, tiles_at(0, places, {LIGHT: 1}))

    outline = np.array(mark.outline, np.float32).reshape(-1, 2)
    middles = np.c_[(places[:, ::-1] + 0.5) * TILE_PX - 0.5, np.ones(len(places))]
    assert len(outline) <= MAX_CORNERS
    for x, y in middles @ views.to_source(0).T:
        assert cv2.pointPolygonTest(outline, (x, y), False) > 0
    tile_px2 = TILE_PX**2 * np.linalg.det(views.to_source(0)[:, :2])
    assert cv2.contourArea(outline) <= 1.6 * len(places) * tile_px2


def test_a_tile_outside_the_views_is_refused():
    with pytest.raises(ValueError, match="outside"):
        join_tiles(RULES, ball_views(), tiles_at(0, [(3, TILES)], {LIGHT: 1}))


def test_a_stem_at_a_corner_of_three_views_is_one_candidate():
    views = ball_views()
    tiles = cap(views, (1, -1, 1), 4, {STEM: 1})

    [candidate] = stem.find_candidates(ENDS, views, tiles)

    assert len(set(tiles["view"])) == 3
    assert np.hypot(candidate["u"], candidate["v"]) * RADIUS_PX == pytest.approx(
        49, abs=SIDE_PX / 32
    )


def test_one_stem_is_excused_in_every_view_but_not_its_rival_nor_the_rot_around_it():
    views = ball_views()
    rot, calyx = cap(views, (1, 1, 0), 10, {DECAY: 1}), cap(views, (1, 1, 0), 4, {STEM: 1})
    place = ["view", "row", "column"]
    tiles = [rot[~np.isin(rot[place], calyx[place])], calyx, cap(views, (-1, 0, 0), 3, {STEM: 0.9})]
    tiles = np.sort(np.concatenate(tiles), order=place)

    def likes_all(areas_mm2, **_):
        return {"stem": areas_mm2[:, STEM].copy(), "blossom": -areas_mm2[:, STEM]}

    candidates = stem.find_candidates(ENDS, views, tiles)
    left, stems = stem.remove_ends(likes_all, ENDS, views, tiles, candidates)

    marks = draw_marks(views, join_tiles(RULES, views, left), stems)
    assert [mark.defect_class for mark in marks] == [None, "decay", "severe"]
    assert marks[1].area_mm2 == pytest.approx(np.pi * (10**2 - 4**2), rel=0.15)
