import numpy as np
import pytest

from gradingd.capture.extraction import extract
from gradingd.capture.images import Label, MirrorCapture
from gradingd.config.chamber import Chamber, unit_vector
from gradingd.vision.colour import GREEN_RULES, measure_colour
from hwsim.fruit.body import ball, grow
from hwsim.fruit.crop import Crop
from hwsim.render.optics import Conditions, render

CHAMBER = Chamber()
CENTRE = (0, 0, 0)


def other_rig(side_px, mm_per_px):
    """One row of equal windows, in another order and each transposed."""
    size = {"width": side_px, "height": side_px, "mm_per_px": mm_per_px, "y": 0}
    windows = tuple(
        w.model_copy(update=size | {"x": place * side_px, "right": w.down, "down": w.right})
        for place, w in enumerate(reversed(CHAMBER.windows))
    )
    return Chamber(width=6 * side_px, height=side_px, windows=windows)


def shoot(*placed, chamber=CHAMBER, **conditions):
    return render(placed, chamber, Conditions(**conditions), np.random.default_rng(0), labels=True)


def cut(image, window):
    return image[window.y : window.y + window.height, window.x : window.x + window.width]


def axes_of(window):
    return np.array([unit_vector(axis) for axis in (window.right, window.down, window.side)])


def places_mm(mask, window):
    rows, columns = np.nonzero(mask)
    middle = (np.array([window.width, window.height]) - 1) / 2
    return (np.column_stack([columns, rows]) - middle) * window.mm_per_px


def pixel_areas_mm2(fruit, labels, chamber):
    """Return the surface that each pixel stands for, where its view is the squarest of the six."""
    areas = np.zeros(labels.shape)
    for window in chamber.windows:
        to_sphere = (axes_of(window) @ fruit.orientation) / fruit.semi_axes_mm
        form, mask = to_sphere @ to_sphere.T, cut(labels, window) > 0
        flat = places_mm(mask, window)
        half, rest = flat @ form[2, :2], ((flat @ form[:2, :2]) * flat).sum(1) - 1
        depth = (np.sqrt(np.maximum(half**2 - form[2, 2] * rest, 0)) - half) / form[2, 2]
        normals = np.column_stack([flat, depth]) @ form
        own = np.abs(normals).argmax(1) == 2
        slant = np.linalg.norm(normals, axis=1) / np.where(own, normals[:, 2], np.inf)
        cut(areas, window)[mask] = slant * window.mm_per_px**2
    return areas


def test_true_areas_are_the_areas_that_the_labels_show():
    chamber, errors = other_rig(440, 0.24), []
    for number in range(24):
        fruit = grow(5, number, Crop(shares=(0, 0.5, 0.5)))
        m, labels = fruit.measurements, shoot((fruit, CENTRE), chamber=chamber).labels
        shown = np.bincount(labels.ravel(), pixel_areas_mm2(fruit, labels, chamber).ravel(), 7)
        true = {Label.LIGHT: m.light_mm2, Label.SEVERE: m.severe_mm2, Label.DECAY: m.decay_mm2}
        for label, area in true.items():
            assert shown[label] / m.area_scale == pytest.approx(area, rel=0.04, abs=1.5)
            errors += [shown[label] / m.area_scale / area - 1] if area > 20 else []
    assert len(errors) > 20 and np.sqrt(np.mean(np.square(errors))) < 0.02


def test_the_green_share_is_what_the_frame_shows():
    crop = Crop(shares=(1, 0, 0), varieties=("tropical",))
    lot = (grow(2, number, crop) for number in range(200))
    fruit = next(fruit for fruit in lot if fruit.measurements.green_pct > 25)
    pixels, _ = shoot((fruit, CENTRE))
    green_pct, _ = measure_colour(extract(MirrorCapture(pixels, CHAMBER), 1.0)[0], GREEN_RULES)
    assert green_pct == pytest.approx(fruit.measurements.green_pct, abs=6)


@pytest.mark.parametrize("chamber", [CHAMBER, other_rig(200, 0.7)])
def test_every_view_shows_the_ball_at_its_scale_and_offset(chamber):
    offset_mm = np.array([4.0, -7.0, 2.5])
    labels = shoot((ball(70), offset_mm), chamber=chamber).labels
    assert set(np.unique(labels)) == {Label.BACKGROUND, Label.PEEL}
    for window in chamber.windows:
        places = places_mm(cut(labels, window), window)
        assert places.mean(0) == pytest.approx(axes_of(window)[:2] @ offset_mm, abs=0.05)
        assert 2 * np.sqrt(len(places) / np.pi) * window.mm_per_px == pytest.approx(70, abs=0.1)


def test_the_stem_shows_where_the_truth_says():
    for number in range(8):
        fruit = grow(1, number)
        stem, labels = np.array(fruit.truth().stem), shoot((fruit, CENTRE)).labels
        window = max(CHAMBER.windows, key=lambda window: stem @ unit_vector(window.side))
        expected_mm = axes_of(window)[:2] @ stem * fruit.semi_axes_mm[2]
        places = places_mm(cut(labels, window) == Label.STEM, window)
        assert places.mean(0) == pytest.approx(expected_mm, abs=1.5)


def test_a_crop_may_show_a_blemish_in_every_view():
    for number in range(8):
        fruit = grow(1, number, Crop(every_view_blemished=True))
        labels = shoot((fruit, CENTRE)).labels
        own = pixel_areas_mm2(fruit, labels, CHAMBER) > 0
        blemished = own & np.isin(labels, [Label.LIGHT, Label.SEVERE, Label.DECAY])
        assert min(cut(blemished, window).sum() for window in CHAMBER.windows) > 10


@pytest.mark.parametrize("placed", [(), ((ball(70), (500, 500, 500)),)])
def test_an_empty_chamber_is_dark_noise(placed):
    pixels, labels = shoot(*placed, blur_mm=(0.3, 0.3, 0))
    assert not labels.any() and pixels.max() < 25 and 1 < pixels.std() < 3


def test_the_nearer_of_two_fruit_hides_the_other():
    pixels, _ = shoot((ball(80), (45, 0, 0)), (grow(1, 0, Crop(shares=(1, 0, 0))), (-45, 0, 0)))
    middles = {w.side: cut(pixels, w)[180:200, 160:180].mean((0, 1)) for w in CHAMBER.windows}
    assert middles["+x"][2] > 0.9 * middles["+x"][0] and middles["-x"][2] < 0.5 * middles["-x"][0]


def test_the_grey_ball_takes_the_colour_and_gain_of_the_lamps():
    white, labels = shoot((ball(70), CENTRE))
    warm, _ = shoot((ball(70), CENTRE), lamp_gain=0.8, lamp_colour=(1.2, 1, 0.7))
    grey = white[labels > 0].mean(0)
    assert grey == pytest.approx([grey.mean()] * 3, rel=0.03)
    assert warm[labels > 0].mean(0) / grey == pytest.approx([0.96, 0.8, 0.56], abs=0.01)


def test_blur_smears_the_limb_along_the_flight_alone():
    window = CHAMBER.windows[0]  # y runs across it, and z down
    still, moving = (
        cut(shoot((ball(70), CENTRE), blur_mm=blur_mm).pixels, window)[..., 1] > 16
        for blur_mm in (CENTRE, (0, 8, 0))
    )
    assert (moving[192].sum() - still[192].sum()) * 0.4 == pytest.approx(8, abs=1.5)
    assert moving[:, 170].sum() == pytest.approx(still[:, 170].sum(), abs=2)


def test_a_fault_dims_its_own_side():
    clean, labels = shoot((ball(70), CENTRE))

    def dimming(**conditions):
        ratio = shoot((ball(70), CENTRE), **conditions).pixels[..., 1] / (clean[..., 1] + 1e-9)
        return {w.side: cut(ratio, w)[cut(labels, w) > 0].mean() for w in CHAMBER.windows}

    dirty, failed = dimming(dirty_mirrors={"+y": 1.0}), dimming(failed_lamps=("+z",))
    assert dirty.pop("+y") < 0.9 and list(dirty.values()) == pytest.approx([1] * 5)
    assert failed["+z"] < 0.6 < failed["+x"] < 0.9 < failed["-z"]
