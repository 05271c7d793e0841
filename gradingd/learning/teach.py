"""Teach-in: a score and its cut points from sorted fruit, and an honest test of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gradingd.capture.views import Floats, Views
from gradingd.errors import InputError
from gradingd.fruit import Reason, TaughtGrades
from gradingd.learning.confusion import Confusion
from gradingd.learning.cross_validation import FOLDS, cross_validate
from gradingd.learning.sorted_fruit import Place, Result, true_grade
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input, Problems, map_inputs
from gradingd.vision import score
from gradingd.vision.model import Model, with_head

MIN_FRUIT = FOLDS  # of each grade
# Each fruit is also learnt as if the lamps were dimmer and brighter, since no two days are alike.
_LAMP_GAINS = (0.8, 1.2)
_LEAST_DOUBT = -0.1  # a fruit that only just scored its own grade is a suspect too


class Sample(NamedTuple):
    """One sorted fruit: its grade, and its descriptions or why it has none."""

    place: Place
    grade: str
    features: Floats | Reason  # a row as it was seen, then one for each other light


class Lesson(NamedTuple):
    """A taught model, and how such a model did on fruit that it had not seen."""

    model: Model
    head: str  # which kind
    confusion: Confusion
    wrong: list[Result]  # the furthest out first
    suspects: list[Result]  # the likeliest wrong labels first


def _describe(grader: Grader, fruit: Input) -> Floats | Reason:
    """Return what a taught head would read of this fruit, through the cascade that grades it."""
    views, inspection = grader.inspect(fruit)
    if views is None:
        return inspection.unfit or Reason.NO_FRUIT
    lit = (views, *(_relit(views, gain) for gain in _LAMP_GAINS))
    return np.array([score.describe(each, inspection.measurements) for each in lit])


def _relit(views: Views, gain: float) -> Views:
    copy = Views(views.buffer.copy())
    copy.pixels[:] = np.rint(np.arange(256) * gain).clip(0, 255).astype(np.uint8).take(views.pixels)
    return copy


def read_samples(
    grader: Grader, grades: tuple[str, ...], inputs: Iterable[Input], problems: Problems
) -> Iterator[Sample]:
    """Describe each fruit, and name those that cannot be inspected."""
    for fruit, described in map_inputs(partial(_describe, grader), inputs, problems):
        if isinstance(described, Reason):
            problems.note(f"{fruit.name}: nothing is learnt from this one ({described}).")
        grade = true_grade(fruit, fruit.truth.grade if fruit.truth else None, grades)
        yield Sample(Place.of(fruit), grade, described)


def teach(
    base: Model, grades: tuple[str, ...], samples: Sequence[Sample], name: str | None = None
) -> Lesson:
    """Teach grades, best first. Each grade's samples must be in the order they were taken."""
    usable = [sample for sample in samples if not isinstance(sample.features, Reason)]
    ranks = [grades.index(sample.grade) for sample in usable]
    if scarce := [
        f"{grade} has {ranks.count(rank)}"
        for rank, grade in enumerate(grades)
        if ranks.count(rank) < MIN_FRUIT
    ]:
        raise InputError(
            f"too few usable fruit: {', '.join(scarce)}. Each grade needs {MIN_FRUIT}, and 50 or "
            "more teach it much better."
        )
    features = np.array([sample.features for sample in usable])
    head = cross_validate(features, len(grades) - 1 - np.array(ranks))
    tested = {
        sample.place: Result(sample.place, sample.grade, grades[-1 - merit], doubt)
        for sample, merit, doubt in zip(usable, head.given, head.doubt.tolist(), strict=True)
    }
    results = [tested.get(place) or Result(place, grade, None) for place, grade, _ in samples]
    results.sort(key=lambda result: -result.doubt)
    return Lesson(
        with_head(base, TaughtGrades(grades, head.cuts), head.graph, name),
        head.kind,
        Confusion(grades, Counter((result.true, result.given) for result in results)),
        [result for result in results if result.given != result.true],
        [result for result in results if result.given and result.doubt > _LEAST_DOUBT],
    )
