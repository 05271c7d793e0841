"""Choose a head, its cut points and its novelty on fruit that it did not see, and test that."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.views import Doubles, Floats, Indices
from gradingd.learning.heads.graph import balanced, encode
from gradingd.learning.heads.kinds import fit_kinds
from gradingd.learning.heads.limits import fit_limits
from gradingd.learning.heads.look import fit_look
from gradingd.learning.heads.novelty import fit_distances, novelty_graph, reach

FOLDS = 5
# The first carries over best to faults that the examples lack, so the others must clearly beat it.
HEADS = {"look": fit_look, "kinds": fit_kinds, "limits": fit_limits}
_CLEAR_GAIN = 0.015  # in balanced accuracy
# How far a cut lies from one grade's mean score to the next better one's. Doubt goes down, since
# a fault that the examples lack scores between the two.
_CUT_SHARE = 0.53
_MAX_GAP = 4  # about as many photos as people take of one fruit


class Head(NamedTuple):
    """A head for a model file, and what heads like it made of each fruit while it was unseen."""

    kind: str
    graph: bytes
    cuts: tuple[float, ...]  # the highest first
    given: Indices  # merits
    doubt: Doubles  # how far the fruit scored outside its own grade's band, or below 0 inside it


def cross_validate(features: Floats, merits: Indices) -> Head:
    """Fit to fruit × lights × features. A merit is 0 for the worst grade.

    The choices that a fold is tested with must know nothing of it, so they are made on scores from
    heads that saw neither that fold nor the scored fruit's own.
    """
    (folds, near), as_seen = _runs(merits), features[:, 0]

    def without(*held: int) -> tuple[Floats, Indices]:
        rest = ~near[list(held)].any(axis=0)
        return np.concatenate(features[rest]), merits[rest].repeat(features.shape[1])

    def scores_without(*held: int) -> Doubles:
        taught = without(*held)
        return np.hstack([fit(*taught)(as_seen) for fit in HEADS.values()])

    inner = np.zeros((FOLDS, len(merits), len(HEADS)))
    for one, other in combinations(range(FOLDS), 2):
        scores = scores_without(one, other)
        inner[one, folds == other] = scores[folds == other]
        inner[other, folds == one] = scores[folds == one]
    by_fold = [fit_distances(without(fold)[0])(as_seen) for fold in range(FOLDS)]
    distances = np.array(by_fold)[folds, np.arange(len(merits))]
    outer, given = np.empty_like(inner[0]), np.empty_like(merits)
    for fold in range(FOLDS):
        held, rest = folds == fold, ~near[fold]
        outer[held] = scores_without(fold)[held]
        choice, cuts = _choose(inner[fold, rest], merits[rest])
        better = rest & (merits > 0) & (inner[fold, :, choice] >= cuts[0])
        familiar = (distances[held] <= reach(distances[better])).all(axis=1)
        given[held] = np.digitize(outer[held, choice], cuts) * familiar

    choice, cuts = _choose(outer, merits)
    kind, (rows, row_merits) = list(HEADS)[choice], without()
    better = distances[(merits > 0) & (outer[:, choice] >= cuts[0])]
    novelty = novelty_graph(fit_distances(rows), better, distances[merits == 0], cuts[0])
    # The other heads' scores crowd at whole numbers, so the first one's breaks their ties.
    doubt = np.mean([_outside(outer[:, each], merits, each) for each in {0, choice}], axis=0)
    graph = encode(HEADS[kind](rows, row_merits), novelty)
    return Head(kind, graph, tuple(cuts[::-1].tolist()), given, doubt)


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


def _choose(scores: Doubles, merits: Indices) -> tuple[int, Doubles]:
    """Return which head's column of scores grades best, and its cut points."""
    cuts = [_cuts(column, merits, head) for head, column in enumerate(scores.T)]
    accuracies = [
        balanced(merits) @ (np.digitize(column, at) == merits)
        for column, at in zip(scores.T, cuts, strict=True)
    ]
    accuracies[0] += _CLEAR_GAIN
    choice = int(np.argmax(accuracies))
    return choice, cuts[choice]


def _cuts(scores: Doubles, merits: Indices, head: int) -> Doubles:
    """Return the cut points, the lowest first. Only the first head leaves them open."""
    if head:
        return np.arange(0.5, int(merits.max()), dtype=np.float64)
    means = np.sort(np.bincount(merits, scores.clip(0, merits.max())) / np.bincount(merits))
    # A recipe needs cut points that differ, even where the grades cannot be told apart.
    cuts: Doubles = means[:-1] + _CUT_SHARE * np.diff(means) + 0.002 * np.arange(len(means) - 1)
    return np.round(cuts, 3)


def _outside(scores: Doubles, merits: Indices, head: int) -> Doubles:
    edges = np.r_[-np.inf, _cuts(scores, merits, head), np.inf]
    return np.asarray(np.maximum(edges[merits] - scores, scores - edges[merits + 1]))
