"""A head for grades that follow limits on a few measurements, as those of a recipe do.

From the worst grade up, it finds the limits that a fruit must meet to go one grade higher. The
score lies in the band of the grade that the limits give, and nears a cut as a fruit nears a limit.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradingd.capture.views import Doubles, Floats, Indices
from gradingd.learning.heads.graph import Graph, balanced
from gradingd.vision.score import FEATURES, LIMITED, RESOLUTION

_COST = 0.01  # of a limit, as the share of all fruit that it must put right
# Each measurement, and its negative, may have an upper limit.
_SIDES = np.hstack([sign * np.eye(FEATURES)[:, LIMITED] for sign in (1, -1)])
_STEPS = """
    margins = Gemm(peel, sides, limits)
    bounded = Tanh(margins)
    halved = Mul(bounded, half)
    levels = Add(halved, cuts)
    counts = Less(margins, counted_below)
    counted = Where(counts, levels, best)
    score = ReduceMin<axes = [1]>(counted)
"""


def fit_limits(features: Floats, merits: Indices) -> Graph:
    """Fit to each fruit's merit, which is 0 for the worst grade."""
    values, best = features @ _SIDES, merits.max()
    weights, left = balanced(merits), np.ones(len(merits), bool)
    # The first limit is one that every fruit meets.
    sides, limits, cuts = [np.zeros(FEATURES)], [9.0], [float(best) - 0.5]
    for merit in range(1, best + 1):
        passing = merits >= merit
        found = _find_limits(values[left], np.where(passing, weights, -weights)[left])
        left &= (values <= found).all(axis=1)
        for side in np.flatnonzero(found < np.inf):
            # A typical fruit that passes has a margin of 2, which is well clear of the cut.
            room = found[side] - np.median(values[passing, side])
            unit = max(room, RESOLUTION @ np.abs(_SIDES[:, side])) / 2
            sides.append(-_SIDES[:, side] / unit)
            limits.append(found[side] / unit)
            cuts.append(merit - 0.5)
    constants: dict[str, ArrayLike] = {
        "sides": np.transpose(sides),
        "limits": np.array(limits),
        "cuts": np.array(cuts),
        # A lower grade's limit says nothing more of a fruit that meets it.
        "counted_below": np.where(np.array(cuts) > best - 1, 1e30, 0),
        "half": 0.5,
        "best": best,
    }
    return Graph("score", _STEPS, constants)


def _find_limits(values: Doubles, worth: Doubles) -> Doubles:
    """Return the upper limits that let through most worth, which is below 0 for fruit to stop.

    Each round moves, adds or drops the one limit that gains most.
    """
    limits, order = np.full(values.shape[1], np.inf), values.argsort(axis=0).T
    total = worth.sum()
    while True:
        failed, moves = values > limits, []
        failures = failed.sum(axis=1)
        for side, rising in enumerate(order):
            decided: NDArray[np.intp] = rising[(failures == failed[:, side])[rising]]
            gained, limit = _best_limit(values[decided, side], worth[decided])
            others = np.isfinite(limits).sum() - np.isfinite(limits[side])
            moves.append((gained - _COST * others, side, limit))
        gained, side, limit = max(moves, key=lambda move: move[0])
        if gained <= total + 1e-9:
            return limits
        total, limits[side] = gained, limit


def _best_limit(rising: Doubles, worth: Doubles) -> tuple[float, float]:
    """Return the worth that one limit lets through, less its cost, and where it lies."""
    gaps, passed = np.flatnonzero(np.diff(rising) > 1e-6), worth.cumsum()
    if not len(gaps) or passed[gaps].max() - _COST <= passed[-1]:
        return worth.sum(), np.inf
    last = gaps[passed[gaps].argmax()]
    return passed[last] - _COST, (rising[last] + rising[last + 1]) / 2
