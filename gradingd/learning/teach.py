"""Teach-in: a score and its cut points from sorted fruit, and an honest test of them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradingd.capture import Capture
from gradingd.errors import InputError
from gradingd.fruit import Reason, TaughtGrades
from gradingd.learning.confusion import Confusion
from gradingd.learning.head import Doubles, fit_head
from gradingd.learning.sorted_fruit import true_grade
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input, Problems, map_captures
from gradingd.vision import score
from gradingd.vision.model import Model, make_model
from gradingd.vision.network import Network
from gradingd.vision.views import Floats, Indices

FOLDS = 5
MIN_FRUIT = FOLDS  # of each grade
_MAX_GAP = 4  # about as many photos as people take of one fruit


class Sample(NamedTuple):
    """One sorted fruit: its grade, and its description or why it has none."""

    grade: str
    features: Floats | Reason


class Lesson(NamedTuple):
    """A taught model, and how such a model did on fruit that it had not seen."""

    model: Model
    confusion: Confusion


def _describe(grader: Grader, capture: Capture | None) -> Floats | Reason:
    """Return what a taught head would read of this fruit, through the cascade that grades it."""
    views, inspection = grader.inspect(capture)
    if views is None:
        return inspection.unfit or Reason.NO_FRUIT
    return score.describe(views, inspection.measurements)


def read_samples(
    grader: Grader, grades: tuple[str, ...], inputs: Iterable[Input], problems: Problems
) -> Iterator[Sample]:
    """Describe each fruit, and name those that cannot be inspected."""
    for fruit, described in map_captures(partial(_describe, grader), inputs, problems):
        if isinstance(described, Reason):
            print(f"{fruit.name}: nothing is learnt from this one ({described}).", file=sys.stderr)
        yield Sample(true_grade(fruit, fruit.truth and fruit.truth.grade, grades), described)


def teach(base: Model, grades: tuple[str, ...], samples: Sequence[Sample]) -> Lesson:
    """Teach grades, best first. Each grade's samples must be in the order they were taken."""
    confusion, rows, ranks = Confusion(grades), [], []
    for grade, described in samples:
        if isinstance(described, Reason):
            confusion.add(grade, None)
        else:
            rows.append(described)
            ranks.append(grades.index(grade))
    if scarce := [
        f"{grade} has {ranks.count(rank)}"
        for rank, grade in enumerate(grades)
        if ranks.count(rank) < MIN_FRUIT
    ]:
        raise InputError(
            f"too few usable fruit: {', '.join(scarce)}. Each grade needs {MIN_FRUIT}, and 50 or "
            "more teach it much better."
        )
    features, merits = np.array(rows), len(grades) - 1 - np.array(ranks)
    folds, near = _runs(merits)

    def scores_without(*held: int) -> Floats:
        rest = ~near[list(held)].any(axis=0)
        return Network.load(fit_head(features[rest], merits[rest]), score.FEATURES)(features)[:, 0]

    # Cut points come from scores of unseen fruit. So that a fold's own cut points know nothing of
    # it either, row k holds the scores of heads that saw neither fold k nor the fruit's own.
    unseen = np.empty((FOLDS, len(merits)))
    for one, other in combinations(range(FOLDS), 2):
        scores = scores_without(one, other)
        unseen[one, folds == other] = scores[folds == other]
        unseen[other, folds == one] = scores[folds == one]
    tested = np.empty(len(merits))
    for fold in range(FOLDS):
        held, rest = folds == fold, ~near[fold]
        tested[held] = scores_without(fold)[held]
        given = (tested[held, None] < _cuts(unseen[fold, rest], merits[rest])).sum(axis=1)
        for merit, rank in zip(merits[held], given, strict=True):
            confusion.add(grades[-1 - merit], grades[rank])
    taught = TaughtGrades(grades, tuple(_cuts(tested, merits).tolist()))
    stored = replace(base.stored, taught=taught, head=fit_head(features, merits))
    return Lesson(make_model(stored), confusion)


def _runs(merits: Indices) -> tuple[Indices, NDArray[np.bool_]]:
    """Split each grade into unbroken runs, since neighbouring photos often show the same fruit.

    Return each fruit's fold, and folds × fruit: which lie in a fold or just beside it.
    """
    folds, near = np.empty_like(merits), np.zeros((FOLDS, len(merits)), bool)
    for merit in np.unique(merits):
        members = np.flatnonzero(merits == merit)
        gap = min(_MAX_GAP, len(members) // (3 * FOLDS))
        for fold, run in enumerate(np.array_split(np.arange(len(members)), FOLDS)):
            folds[members[run]] = fold
            near[fold, members[max(run[0] - gap, 0) : run[-1] + 1 + gap]] = True
    return folds, near


def _cuts(scores: Doubles, merits: Indices) -> Doubles:
    """Return the points halfway between neighbouring grades' mean scores, the highest first."""
    capped = np.clip(scores, 0, merits.max())
    means = np.sort(np.bincount(merits, capped) / np.bincount(merits))
    # A recipe needs cut points that differ, even where the grades cannot be told apart.
    return np.round((means[1:] + means[:-1]) / 2 + 0.002 * np.arange(len(means) - 1), 3)[::-1]
