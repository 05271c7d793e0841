import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gradingd.learning.intervals import mean_interval, wilson
from gradingd.learning.teach import Sample, teach
from gradingd.vision.model import load_model
from gradingd.vision.score import COLOURLESS, FEATURES, LIMITED


def scores(model, rows):
    return model.head(peel=rows)["score"]


def lesson(rows_by_grade):
    samples = [
        Sample(grade, row[None].astype(np.float32))
        for grade, rows in rows_by_grade.items()
        for row in rows
    ]
    return teach(load_model(None), tuple(rows_by_grade), samples)


def test_repeated_photos_of_one_fruit_do_not_flatter_the_cross_validation():
    rng = np.random.default_rng(0)
    # Each fruit is its own noise, so only a split that leaks its twins can beat chance.
    twins = {grade: rng.normal(size=(23, FEATURES)).repeat(4, axis=0) for grade in "ab"}

    model, confusion = lesson(twins)

    assert (scores(model, twins["a"].astype(np.float32)) >= model.taught.cuts[0]).mean() > 0.8
    assert confusion.as_json()["balanced_accuracy"] < 0.68


def test_five_grades_of_unequal_size_come_out_in_order():
    rng = np.random.default_rng(0)
    wear = np.arange(FEATURES) < 0.3 * FEATURES
    sizes = {"a": 40, "b": 6, "c": 20, "d": 5, "e": 10}

    def fruit(rank, count):
        return (0.3 * rng.normal(size=(count, FEATURES)) + rank * wear).astype(np.float32)

    model, confusion = lesson({g: fruit(rank, sizes[g]) for rank, g in enumerate(sizes)})

    for rank in range(5):
        assert ((scores(model, fruit(rank, 20)) < model.taught.cuts).sum(axis=1) == rank).all()
    assert model.taught.cuts == pytest.approx((3.5, 2.5, 1.5, 0.5), abs=0.4)
    assert confusion.as_json()["balanced_accuracy"] > 0.9


def passed(model, rows):
    return (scores(model, rows.astype(np.float32)) >= model.taught.cuts[0]).mean()


def test_a_fault_in_relief_alone_goes_down_though_every_example_had_colour_too():
    rng = np.random.default_rng(0)
    relief = np.isin(np.arange(FEATURES), COLOURLESS)

    def fruit(fault):
        return 0.3 * rng.normal(size=(40, FEATURES)) + fault

    model, _ = lesson({"sound": fruit(0), "faulty": fruit(1)})

    assert (passed(model, fruit(0)), passed(model, fruit(1.3 * relief))) == (1, 0)


def test_a_look_that_no_example_had_goes_down_though_each_feature_is_in_its_usual_range():
    rng = np.random.default_rng(0)
    sound, known, novel = rng.normal(size=(3, 12, FEATURES))

    def fruit(*looks):
        mixed = rng.normal(size=(100, 12 * len(looks))) @ np.vstack(looks)
        return mixed / np.sqrt(len(looks))

    model, _ = lesson({"sound": fruit(sound), "faulty": fruit(sound, known)})

    assert passed(model, fruit(sound)) > 0.95
    assert passed(model, fruit(sound, novel)) < 0.1


@pytest.mark.parametrize("limited", [0, 3, -2, -1], ids=["colour", "area", "shape", "green"])
def test_grades_that_follow_the_limits_on_one_measurement_are_learnt(limited):
    rows = np.random.default_rng(0).uniform(0, 1, (200, FEATURES))
    rows[:, LIMITED] *= 6
    ranks = np.digitize(rows[:, LIMITED[limited]], [3.5, 4.8])

    _, confusion = lesson({grade: rows[ranks == rank] for rank, grade in enumerate("abc")})

    assert confusion.as_json()["balanced_accuracy"] > 0.9


def test_a_change_of_light_alone_does_not_move_the_score():
    rng = np.random.default_rng(0)
    wear, light = np.eye(FEATURES)[:2]
    # By chance the better fruit were lit more brightly, which tells them apart as well as wear.
    samples = [
        Sample(grade, (row + np.outer([0, -3, 3], light)).astype(np.float32))
        for grade, shift in (("a", light), ("b", wear))
        for row in shift + 0.03 * rng.normal(size=(20, FEATURES))
    ]

    model, _ = teach(load_model(None), ("a", "b"), samples)

    dim_sound, sound, bright_worn, worn = scores(
        model, np.array([0 * light, light, light + wear, wear], np.float32)
    )[:, 0]
    assert min(dim_sound, sound) > model.taught.cuts[0] > max(bright_worn, worn)
    assert dim_sound - bright_worn > 0.6 * (sound - worn)


def test_grades_that_look_the_same_still_get_distinct_cut_points():
    model, confusion = lesson({grade: np.ones((5, FEATURES)) for grade in "abc"})
    assert model.taught.cuts[0] > model.taught.cuts[1]
    assert confusion.as_json()["balanced_accuracy"] == pytest.approx(1 / 3)


@given(st.integers(0, 300), st.integers(1, 300))
def test_intervals_agree_with_scipy(hits, misses):
    expected = binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert wilson(hits, hits + misses) == pytest.approx(expected, abs=1e-6)
    assert mean_interval([(hits, hits + misses)]) == pytest.approx(expected, abs=1e-6)


def test_the_interval_of_a_balanced_accuracy_covers_the_truth():
    counts, true = (190, 87, 31), (0.9, 0.65, 0.8)
    draws = np.random.default_rng(0).binomial(counts, true, (2000, 3))
    intervals = [mean_interval(list(zip(hits, counts, strict=True))) for hits in draws]
    assert 0.93 < np.mean([low < np.mean(true) < high for low, high in intervals]) < 0.97
