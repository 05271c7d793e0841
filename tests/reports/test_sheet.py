import pytest

from gradingd.capture.views import MAX_VIEWS, SIDE_PX, Views
from gradingd.fruit import Mark
from gradingd.reports.pictures.sheet import draw_sheet, draw_worst_view

STEM = Mark("stem", 4, 560, 600, 30)
SCAR = Mark("defect", 0, 500, 600, 20, "light", 90.0)
ROT = Mark("defect", 1, 530, 630, 10, "decay", 4.0, (500, 600, 560, 600, 560, 660))


def views_of(count):
    """Each shows the source at half its size, around (500.5, 600.5)."""
    views = Views.blank(count)
    views.poses["centre"], views.poses["to_source"] = (500.5, 600.5), [[120, 0], [0, 120]]
    return views


def test_circles_and_outlines_land_on_their_own_views():
    stem, rot = draw_sheet(views_of(6), [STEM, ROT]).outlines
    assert (stem.x, stem.y) == pytest.approx((1.5 * SIDE_PX + 30, 1.5 * SIDE_PX), abs=0.4)
    assert (stem.radius_px, stem.points) == (17, "")
    assert (rot.number, rot.points) == (2, "192.0,64.0 222.0,64.0 222.0,94.0")


def test_every_view_has_a_place_and_no_row_is_empty():
    for count in range(1, MAX_VIEWS + 1):
        sheet = draw_sheet(views_of(count), [])
        across, down = sheet.width // SIDE_PX, sheet.height // SIDE_PX
        assert across * (down - 1) < count <= across * down


def test_small_picture_shows_the_gravest_defect():
    sheet = draw_worst_view(views_of(6), [STEM, SCAR, ROT])
    assert (sheet.width, sheet.height) == (SIDE_PX, SIDE_PX)
    assert [each.points for each in sheet.outlines] == ["64.0,64.0 94.0,64.0 94.0,94.0"]
