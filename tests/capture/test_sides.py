import cv2
import numpy as np
import pytest
from PIL import Image

from gradingd.capture.extraction import extract
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.fruit import NOMINAL_SURFACE_MM2, Reason
from gradingd.vision.cascade import finish
from gradingd.vision.model import load_model
from tests.capture.rolled import usual_run
from tests.drawn import drawn_fruit


def views_of(pictures, mm_per_px=None):
    photos = tuple(Photo(np.ascontiguousarray(each)) for each in pictures)
    return extract(PhotoCapture(photos, mm_per_px), 0.87)


def registered(views):
    return views.poses["axes"].any(axis=(1, 2)).tolist()


def longest_passage():
    run = usual_run()
    key = max(run.truth, key=lambda key: run.truth[key].coverage_pct)
    return run.crops(key), run.truth[key]


def test_one_photo_turned_in_its_plane_gives_the_areas_of_one():
    spots = [(170, 160, 11, (70, 40, 20)), (240, 230, 8, (70, 40, 20))]
    photo = drawn_fruit(size=(400, 400), centre=(200, 200), half_axes=(120, 108), spots=spots)
    turned = [
        cv2.warpAffine(photo, cv2.getRotationMatrix2D((200, 200), degrees, 1), (400, 400))
        for degrees in (0, 113, 222)
    ]
    one, three = (finish(load_model(None), *views_of(each)) for each in (turned[:1], turned))
    assert one.measurements.defect_pct > 0
    assert three.measurements.marks == one.measurements.marks
    assert three.measurements.defect_pct == one.measurements.defect_pct


def test_a_photo_is_not_dropped_for_a_likeness_that_lacks_its_spot():
    views, _ = views_of([drawn_fruit(), drawn_fruit(spots=[(230, 140, 5, (150, 90, 30))])])
    assert views.area_mm2.any(axis=(1, 2)).all()


def test_the_photos_of_a_turning_fruit_show_each_piece_of_peel_once():
    crops, true = longest_passage()
    views, inspection = views_of([np.rot90(each, k) for k, each in enumerate(crops)], 0.5)

    assert registered(views) == [True] * len(crops)
    assert 0.85 < views.area_mm2.sum() / NOMINAL_SURFACE_MM2 < 1
    assert inspection.measurements.coverage_pct == pytest.approx(true.coverage_pct, abs=4)
    assert inspection.measurements.mass_g == pytest.approx(true.truth.measurements.mass_g, rel=0.1)


def test_photos_that_do_not_overlap_stay_whole_as_separate_sides():
    crops, _ = longest_passage()
    views, inspection = views_of([crops[1], crops[6], crops[2], crops[10]])

    assert registered(views) == [True, False, True, False]
    alone, _ = views_of([crops[6]])
    assert np.array_equal(views.area_mm2[1], alone.area_mm2[0])
    assert inspection.measurements.coverage_pct is None


def test_more_than_32_photos_are_not_inspected():
    assert views_of([drawn_fruit()] * 33)[1].unfit is Reason.BAD_FRAME


def test_real_views_are_registered_and_other_real_fruit_is_not(photos):
    def read(paths):
        return [np.asarray(Image.open(path).convert("RGB")) for path in paths]

    views, _ = views_of(read(sorted(photos.glob("turning/obj0002/*.png"))))
    assert all(registered(views))
    views, _ = views_of(read(sorted(photos.glob("turning/*/im05.png"))))
    assert views.area_mm2.any(axis=(1, 2)).all()
    assert not views.registered
