"""Teach-in: a score and its cut points from sorted fruit, and an honest test of them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Capture
from gradingd.capture.views import Doubles, Floats, Indices, Views
from gradingd.errors import InputError
from gradingd.fruit import Reason, TaughtGrades
from gradingd.learning.confusion import Confusion
from gradingd.learning.head import balanced, fit_head
from gradingd.learning.sorted_fruit import true_grade
from gradingd.network import Network
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input, Problems, map_captures
from gradingd.vision import score
from gradingd.vision.model import Model, with_head

FOLDS = 5
MIN_FRUIT = FOLDS  # of each grade
_LIMITS_SAYS = (1, 30)  # some packers sort by the whole look of a fruit, and some by set limits
_CLEAR_GAIN = 0.015  # in balanced accuracy. Short of it, the first say stands.
# How far a cut lies from one grade's mean score to the next better one's. Doubt goes down, since
# a fault that the examples lack scores between the two.
_CUT_SHARE = 0.53
# Each fruit is also learnt as if the lamps were dimmer and brighter, since no two days are alike.
_LAMP_GAINS = (0.8, 1.2)
_MAX_GAP = 4  # about as many photos as people take of one fruit


class Sample(NamedTuple):
    """One sorted fruit: its grade, and its descriptions or why it has none."""

    grade: str
    features: Floats | Reason  # a row as it was seen, then one for each other light


class Lesson(NamedTuple):
    """A taught model, and how such a model did on fruit that it had not seen."""

    model: Model
    confusion: Confusion


def _describe(grader: Grader, capture: Capture | None) -> Floats | Reason:
    """Return what a taught head would read of this fruit, through the cascade that grades it."""
    views, inspection = grader.inspect(capture)
    if views is None:
        return inspection.unfit or Reason.NO_FRUIT
    lit = (views, *(_relit(views, gain) for gain in _LAMP_GAINS))
    return np.array([score.describe(each, inspection.measurements) for each in lit])


def _relit(views: Views, gain: float) -> Views:
    copy = Views(views.buffer.copy())
    copy.pixels[:] = np.rint(np.arange(256) * gain).clip(0, 255).astype(np.uint8).take(views.pixels)
    return copy


def _fit(features: Floats, merits: Indices, limits_say: float) -> bytes:
    return fit_head(np.concatenate(features), merits.repeat(features.shape[1]), limits_say)


def read_samples(
    grader: Grader, grades: tuple[str, ...], inputs: Iterable[Input], problems: Problems
) -> Iterator[Sample]:
    """Describe each fruit, and name those that cannot be inspected."""
    for fruit, described in map_captures(partial(_describe, grader), inputs, problems):
        if isinstance(described, Reason):
            print(f"{fruit.name}: nothing is learnt from this one ({described}).", file=sys.stderr)
        yield Sample(
            true_grade(fruit, fruit.truth.grade if fruit.truth else None, grades), described
        )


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
    given, (choice, cuts) = _cross_validate(features, merits)
    for merit, rank in zip(merits, given, strict=True):
        confusion.add(grades[-1 - merit], grades[rank])
    taught = TaughtGrades(grades, tuple(cuts.tolist()))
    head = _fit(features, merits, _LIMITS_SAYS[choice])
    return Lesson(with_head(base, taught, head), confusion)


def _cross_validate(features: Floats, merits: Indices) -> tuple[Indices, tuple[int, Doubles]]:
    """Return the rank that each fruit gets while it is unseen, and the settings for all the fruit.

    Settings are chosen on scores of unseen fruit. So that those which a fold is tested with know
    nothing of it, they come from heads that saw neither that fold nor the scored fruit's own.
    """
    (folds, near), as_seen = _runs(merits), np.ascontiguousarray(features[:, 0])

    def scores_without(*held: int) -> Doubles:
        rest = ~near[list(held)].any(axis=0)
        heads = (_fit(features[rest], merits[rest], say) for say in _LIMITS_SAYS)
        return np.hstack([Network(head)(peel=as_seen)["score"] for head in heads])

    inner = np.empty((FOLDS, len(merits), len(_LIMITS_SAYS)))
    for one, other in combinations(range(FOLDS), 2):
        scores = scores_without(one, other)
        inner[one, folds == other] = scores[folds == other]
        inner[other, folds == one] = scores[folds == one]
    outer, given = np.empty_like(inner[0]), np.empty_like(merits)
    for fold in range(FOLDS):
        held, rest = folds == fold, ~near[fold]
        outer[held] = scores_without(fold)[held]
        choice, cuts = _settings(inner[fold, rest], merits[rest])
        given[held] = (outer[held, choice, None] < cuts).sum(axis=1)
    return given, _settings(outer, merits)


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


def _settings(scores: Doubles, merits: Indices) -> tuple[int, Doubles]:
    """Return which column of scores grades best, and its cut points."""
    cuts = [_cuts(column, merits) for column in scores.T]
    whole_look, limits = (
        np.average((column[:, None] >= at).sum(axis=1) == merits, weights=balanced(merits))
        for column, at in zip(scores.T, cuts, strict=True)
    )
    choice = int(limits > whole_look + _CLEAR_GAIN)
    return choice, cuts[choice]


def _cuts(scores: Doubles, merits: Indices) -> Doubles:
    """Return the cut points, the highest first."""
    means = np.sort(np.bincount(merits, scores.clip(0, merits.max())) / np.bincount(merits))
    # A recipe needs cut points that differ, even where the grades cannot be told apart.
    cuts: Doubles = means[:-1] + _CUT_SHARE * np.diff(means) + 0.002 * np.arange(len(means) - 1)
    return np.round(cuts, 3)[::-1]
