import cv2
import numpy as np
import pytest

from gradingd.capture.views import Views
from gradingd.fruit import Mark
from gradingd.reports.pictures.peel_map import HEIGHT_PX, unroll


def rolled(*turns_deg):
    """Grey views of a ball that rolls about x. A view's pixels are those of its source."""
    views = Views.blank(len(turns_deg))
    views.poses["centre"], views.poses["to_source"] = 64, 60 * np.eye(2)
    views.poses["shape"] = 36.5 * np.eye(3)
    views.poses["axes"] = [cv2.Rodrigues(np.radians([turn, 0, 0]))[0] for turn in turns_deg]
    views.pixels[:], views.facing[:], views.area_mm2[:] = 128, 1, 1
    return views


@pytest.mark.parametrize(("turns_deg", "share"), [([0], 0.75), (range(0, 360, 20), 0.137)])
def test_the_unseen_part_has_its_true_area(turns_deg, share):
    unseen = unroll(rolled(*turns_deg), []).unseen
    assert unseen.mean() / (np.pi / 4) == pytest.approx(share, abs=0.005)


def test_an_outline_lies_around_its_defect_and_keeps_its_handedness():
    views, corners = rolled(0, 90, 180, 270), [(70, 50), (90, 50), (90, 70), (70, 70)]
    views.pixels[1, 0, 50:71, 70:91] = 255
    largest = Mark("defect", 0, 64, 64, 5, "light", 900.0, (60, 60, 68, 60, 64, 68))
    red = Mark("defect", 1, 80, 60, 10, "decay", 100.0, sum(corners, ()))

    pixels, _, [_, (_, outline)] = unroll(views, [largest, red])

    rows, columns = np.nonzero(pixels[..., 0] > 200)
    on_map = ((outline + np.array([2, 1])) * HEIGHT_PX / 2).astype(np.float32)
    assert on_map.min(axis=0) == pytest.approx([columns.min(), rows.min()], abs=3)
    assert on_map.max(axis=0) == pytest.approx([columns.max(), rows.max()], abs=3)
    assert cv2.contourArea(on_map, True) * cv2.contourArea(np.float32(corners), True) > 0
