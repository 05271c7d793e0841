from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gradingd.fruit import FruitId, Reason
from gradingd.learning.intervals import mean_interval, wilson
from gradingd.learning.sorted_fruit import Place
from gradingd.learning.teach import Sample, teach
from gradingd.vision.model import load_model
from gradingd.vision.score import COLOUR, COLOURLESS, FEATURES, LIMITED

BASE = load_model(None)


def lesson(rows_by_grade):
    """A row may also be one for each light, or a Reason. Fruit is named as "a 0", "a 1"."""
    samples = [
        Sample(
            Place(Path(grade), FruitId(0, 1, number), f"{grade} {number}"),
            grade,
            row if isinstance(row, Reason) else np.atleast_2d(row).astype(np.float32),
        )
        for grade, rows in rows_by_grade.items()
        for number, row in enumerate(rows)
    ]
    return teach(BASE, tuple(rows_by_grade), samples)


def said(taught, rows, output="score"):
    return taught.model.head(peel=np.float32(rows))[output][:, 0]


def ranks(taught, rows):
    return (said(taught, rows)[:, None] < taught.model.taught.cuts).sum(axis=1)


def accuracy(taught):
    return taught.confusion.as_json()["balanced_accuracy"]


def test_repeated_photos_of_one_fruit_do_not_flatter_the_cross_validation():
    rng = np.random.default_rng(0)
    # Each fruit is its own noise, so only a split that leaks its twins can beat chance.
    twins = {grade: rng.normal(size=(23, FEATURES)).repeat(4, axis=0) for grade in "ab"}

    taught = lesson(twins)

    assert (ranks(taught, twins["a"]) == 0).mean() > 0.8
    assert accuracy(taught) < 0.68


def test_five_grades_of_unequal_size_come_out_in_order():
    rng = np.random.default_rng(0)
    wear = np.arange(FEATURES) < 0.3 * FEATURES
    sizes = {"a": 40, "b": 6, "c": 20, "d": 5, "e": 10}

    def fruit(rank, count):
        return (0.3 * rng.normal(size=(count, FEATURES)) + rank * wear).astype(np.float32)

    taught = lesson({g: fruit(rank, sizes[g]) for rank, g in enumerate(sizes)})

    for rank in range(5):
        assert (ranks(taught, fruit(rank, 20)) == rank).all()
    assert taught.model.taught.cuts == pytest.approx((3.5, 2.5, 1.5, 0.5), abs=0.4)
    assert accuracy(taught) > 0.9


def passed(taught, rows):
    return (ranks(taught, rows) == 0).mean()


def test_a_fault_in_relief_alone_goes_down_though_every_example_had_colour_too():
    rng = np.random.default_rng(0)
    relief = np.isin(np.arange(FEATURES), COLOURLESS)

    def fruit(fault):
        return 0.3 * rng.normal(size=(40, FEATURES)) + fault

    taught = lesson({"sound": fruit(0), "faulty": fruit(1)})

    assert (passed(taught, fruit(0)), passed(taught, fruit(1.3 * relief))) == (1, 0)


def test_a_look_that_no_example_had_goes_down_though_each_feature_is_in_its_usual_range():
    rng = np.random.default_rng(0)
    sound, known, novel = rng.normal(size=(3, 12, FEATURES))

    def fruit(*looks):
        mixed = rng.normal(size=(100, 12 * len(looks))) @ np.vstack(looks)
        return mixed / np.sqrt(len(looks))

    taught = lesson({"sound": fruit(sound), "faulty": fruit(sound, known)})

    assert passed(taught, fruit(sound)) > 0.95
    assert passed(taught, fruit(sound, novel)) < 0.1


def test_grades_that_follow_limits_get_a_head_whose_score_nears_a_cut_at_each_limit():
    rows = np.random.default_rng(0).uniform(0, 6, (400, FEATURES))
    area, shape, size = LIMITED[[3, 7, -1]]
    true = np.maximum(np.digitize(rows[:, area], [3.5, 4.8]), rows[:, shape] > 5)
    true[rows[:, size] < 0.6] = 2

    taught = lesson({grade: rows[:200][true[:200] == rank] for rank, grade in enumerate("abc")})

    assert taught.head == "limits"
    assert (ranks(taught, rows[200:]) == true[200:]).mean() > 0.95
    worn = np.full((4, FEATURES), 3.0)
    worn[:, area] = (1, 3.2, 3.8, 5.5)
    clear, near, over, far = said(taught, worn)
    assert clear > near > 1.5 > over > 0.5 > far


def test_grades_that_are_different_kinds_of_fruit_need_not_lie_along_one_score():
    rng = np.random.default_rng(0)
    kinds = 0.3 * rng.normal(size=(4, FEATURES))

    def fruit(kind):
        return kind + rng.normal(size=(30, FEATURES))

    taught = lesson(dict(zip("abcd", map(fruit, kinds), strict=True)))

    assert (taught.head, taught.model.taught.cuts) == ("kinds", (2.5, 1.5, 0.5))
    assert np.mean([ranks(taught, fruit(kind)) == rank for rank, kind in enumerate(kinds)]) > 0.9


def test_wrong_fruit_is_named_and_wrong_labels_lead_the_suspects():
    rng = np.random.default_rng(0)
    sound, faulty = 0.5 * rng.normal(size=(2, 40, FEATURES)) + np.c_[[0, 1]][..., None]
    sound[[7, 30]] += 1

    taught = lesson({"a": sound, "b": [Reason.DARK, *faulty]})

    assert {each.place.name for each in taught.suspects[:2]} == {"a 7", "a 30"}
    wrong = sorted((each.place.name, each.given) for each in taught.wrong)
    assert wrong == [("a 30", "b"), ("a 7", "b"), ("b 0", None)]


def test_fruit_is_unfamiliar_in_its_whole_look_or_in_colour_alone():
    rng = np.random.default_rng(0)

    def fruit(fault=0):
        return rng.normal(size=(100, FEATURES)) + fault * (np.arange(FEATURES) > 200)

    taught = lesson({"sound": fruit(), "faulty": fruit(1)})

    recoloured = fruit() + 8 * np.isin(np.arange(FEATURES), COLOUR)
    shares = [
        (said(taught, rows, "novelty") > 1).mean()
        for rows in (fruit(), fruit(1), 3 * fruit(), recoloured)
    ]
    assert shares == pytest.approx([0, 0, 1, 1], abs=0.03)


def test_a_change_of_light_alone_does_not_move_the_score():
    rng = np.random.default_rng(0)
    wear, light = np.eye(FEATURES)[:2]
    lights = np.outer([0, -3, 3], light)
    # By chance the better fruit were lit more brightly, which tells them apart as well as wear.
    taught = lesson(
        {
            grade: shift + lights + 0.03 * rng.normal(size=(20, 1, FEATURES))
            for grade, shift in (("a", light), ("b", wear))
        }
    )

    dim_sound, sound, bright_worn, worn = said(taught, [0 * light, light, light + wear, wear])
    assert min(dim_sound, sound) > taught.model.taught.cuts[0] > max(bright_worn, worn)
    assert dim_sound - bright_worn > 0.6 * (sound - worn)


def test_grades_that_look_the_same_still_get_distinct_cut_points():
    taught = lesson({grade: np.ones((5, FEATURES)) for grade in "abc"})
    assert taught.model.taught.cuts[0] > taught.model.taught.cuts[1]
    assert accuracy(taught) == pytest.approx(1 / 3)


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
