from collections import Counter

import numpy as np
import pytest
from scipy.special import elliprg

from gradingd.config.table import parse_table
from gradingd.errors import InputError
from hwsim.fruit.body import MIN_DECAY_MM2, grow
from hwsim.fruit.crop import Crop


@pytest.fixture(scope="module")
def lot():
    return [grow(3, number) for number in range(2000)]


def values(lot, name):
    return np.array([getattr(fruit.measurements, name) for fruit in lot])


def test_a_fruit_depends_on_its_seed_and_number_alone(lot):
    assert grow(3, 17).truth() == lot[17].truth()
    assert len({grow(*key).mass_g for key in [(3, 17), (31, 7), (-3, 17), (3, 18)]}) == 4


def test_the_reference_crop_has_its_shares_and_half_of_grade_one_is_blemished(lot):
    grades = np.array([fruit.truth().grade for fruit in lot])
    shares = {grade: count / len(lot) for grade, count in Counter(grades).items()}
    assert shares == pytest.approx({"I": 0.7, "II": 0.2, "III": 0.1}, abs=0.03)
    assert np.mean(values(lot, "defect_pct")[grades == "I"] > 0) == pytest.approx(0.5, abs=0.06)


def test_the_true_grade_follows_the_reference_limits(lot):
    for fruit in lot:
        m = fruit.measurements
        first = m.light_mm2 <= 100 and m.severe_mm2 <= 32 and m.green_pct <= 50
        second = m.light_mm2 <= 794 and m.severe_mm2 <= 127 and m.green_pct <= 80
        expected = "III" if m.decay_mm2 or not second else "I" if first else "II"
        assert fruit.truth().grade == expected


@pytest.mark.parametrize(("name", "limit"), [("light_mm2", 100), ("severe_mm2", 32)])
def test_areas_leave_no_gap_at_a_limit(lot, name, limit):
    counts, _ = np.histogram(values(lot, name), limit * 1.3 ** np.arange(-2, 3))
    assert counts.min() > 0.5 * counts.max()


def test_the_crop_runs_to_wholly_green_and_wholly_rotten_fruit(lot):
    green, decay = values(lot, "green_pct"), values(lot, "decay_mm2")
    assert green.max() > 99 and np.sum((green > 5) & (green < 50)) > 10
    assert decay[decay > 0].min() >= MIN_DECAY_MM2
    assert values(lot, "defect_pct").max() > 99


def test_bodies_span_the_reference_sizes_and_face_every_way(lot):
    axes_mm = 2 * np.array([fruit.semi_axes_mm for fruit in lot])
    assert 55 <= axes_mm.min() < 56 and 98 < axes_mm.max() <= 100
    polar = axes_mm[:, 2] / axes_mm[:, 0]
    assert 0.75 <= polar.min() < 0.77 and 1.25 < polar.max() <= 1.3
    assert (axes_mm[:, 0] / axes_mm[:, 1]).max() <= 1.04
    stems = np.array([fruit.truth().stem for fruit in lot])
    assert np.abs(stems.mean(0)).max() < 0.05
    assert stems.T @ stems / len(lot) == pytest.approx(np.eye(3) / 3, abs=0.03)


def test_mass_and_area_are_those_of_the_ellipsoid(lot):
    axes_mm = np.array([fruit.semi_axes_mm for fruit in lot])
    density = values(lot, "mass_g") / (4 / 3 * np.pi * axes_mm.prod(1) / 1000)
    assert (density.mean(), density.std()) == pytest.approx((0.87, 0.87 * 0.02), abs=0.0015)
    area_mm2 = 4 * np.pi * axes_mm.prod(1) * elliprg(*axes_mm.T**-2)
    assert values(lot, "area_scale") == pytest.approx(area_mm2 / (np.pi * 73**2), rel=0.001)


def test_truth_holds_its_labels_row_by_row(lot):
    truth = lot[0].truth(np.arange(6, dtype=np.uint8).reshape(2, 3))
    assert truth.labels == bytes(range(6))


@pytest.mark.parametrize("every_view", [False, True])
@pytest.mark.parametrize(("shares", "grade"), [((1, 0, 0), "I"), ((0, 0, 1), "III")])
def test_a_crop_may_be_of_one_grade(shares, grade, every_view):
    crop = Crop(shares=shares, every_view_blemished=every_view)
    assert {grow(1, number, crop).truth().grade for number in range(40)} == {grade}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("shares = [70, 20, 10]", "shares.0 is 70"),
        ("shares = [0.5, 0.2, 0.1]", "add up to 1, not 0.8"),
        ("varieties = ['apple']", "'apple' is no variety"),
        ("varieties = []", "varieties"),
        ("varieties = ['lime']", "green"),
    ],
)
def test_an_impossible_crop_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_table(Crop, text, "crop.toml")
