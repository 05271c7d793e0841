"""A head for grades that go by the whole look of a fruit, from sound to faulty.

The score counts grades: about 0 for the worst, and one more for each better one. It is a sum of
bent lines, fitted by ridge regression. Some follow single features. Others follow how far a fruit
departs from the best grade, measured against that grade's own variety, so a combination that no
sound fruit shows stands out. Those carry over to faults that the examples lack.

Most faults show in colour, so the fit hardly needs the peel's relief, and would pass a fruit that
is only shrivelled or lumpy. A second fit therefore sees no colour. It can only lower the score.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve

from gradingd.capture.views import Doubles, Floats, Indices
from gradingd.learning.heads.graph import Graph, balanced
from gradingd.vision.score import COLOURLESS, LOOK, RESOLUTION

_PENALTY = 4.0
_LEAST_VARIANCE = 0.1  # of the best grade in any direction, against 1 for a feature over all fruit
_COLOURLESS_WEIGHT = 0.5  # the share of its shortfall from the middle grade that the score loses
_STEPS = """
    lines = Gemm(peel, matrix, bias)
    units = Relu(lines)
    whole = Gemm(units, whole_slopes, whole_offset)
    shortfall = Gemm(units, shortfall_slopes, shortfall_offset)
    loss = Relu(shortfall)
    score = Sub(whole, loss)
"""


class _Lines(NamedTuple):
    """Linear functions of the features. Each bends where it is zero."""

    matrix: Doubles
    bias: Doubles


class _Fit(NamedTuple):
    """A score as a weighted sum of rectified units."""

    units: _Lines
    slopes: Doubles
    offset: float


def fit_look(features: Floats, merits: Indices) -> Graph:
    """Fit to each fruit's merit, which is 0 for the worst grade."""
    weights, spread = balanced(merits), np.hypot(features.std(axis=0), RESOLUTION)

    def fit(columns: Indices) -> _Fit:
        scale = np.diag(1 / spread)[:, columns] / np.sqrt(len(columns))
        single = _Lines(scale, -weights @ features @ scale)
        lines = _joined(single, _departures(features, merits, weights, scale))
        return _fit_bent(lines, features, merits, weights)

    whole, colourless = fit(LOOK), fit(COLOURLESS)
    slopes = block_diag(whole.slopes, -_COLOURLESS_WEIGHT * colourless.slopes)
    constants = {
        **_joined(whole.units, colourless.units)._asdict(),
        "whole_slopes": slopes[0, :, None],
        "whole_offset": [whole.offset],
        "shortfall_slopes": slopes[1, :, None],
        "shortfall_offset": [_COLOURLESS_WEIGHT * (merits.max() / 2 - colourless.offset)],
    }
    return Graph("score", _STEPS, constants)


def _joined(*parts: _Lines) -> _Lines:
    return _Lines(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))


def _departures(features: Floats, merits: Indices, weights: Doubles, scale: Doubles) -> _Lines:
    """Return lines that whiten the best grade's scaled features, and bend at its typical fruit."""
    best, count = merits == merits.max(), scale.shape[1]
    typical = np.median(features[best], axis=0)
    offsets = (features - typical) @ scale
    variances, axes = np.linalg.eigh(offsets[best].T @ offsets[best] / best.sum())
    # Turned back from the axes, each line stays as near to one feature as it can.
    whiten = axes / np.sqrt(variances + _LEAST_VARIANCE / count) @ axes.T
    # Together they get the same say as the single features.
    matrix = scale @ whiten / np.sqrt(1 + weights @ np.square(offsets @ whiten).sum(axis=1))
    return _Lines(matrix, -typical @ matrix)


def _fit_bent(lines: _Lines, features: Floats, merits: Indices, weights: Doubles) -> _Fit:
    """Give each line one slope above its bend, and one below."""
    values = features @ lines.matrix + lines.bias
    offset, slopes = _ridge(np.hstack([values.clip(min=0), values.clip(max=0)]), merits, weights)
    above, below = np.split(slopes, 2)
    # A bent line is a straight one and a rectified one. Two units carry all the straight ones.
    signs = np.outer(below, [1, -1])
    straight = _Lines(lines.matrix @ signs, lines.bias @ signs)
    return _Fit(_joined(lines, straight), np.append(above - below, [1, -1]), offset)


def _ridge(rows: Doubles, merits: Indices, weights: Doubles) -> tuple[float, Doubles]:
    """Return the offset and the slopes. The rows are overwritten, since they can be large."""
    centre, mean, roots = weights @ rows, weights @ merits, np.sqrt(weights)
    targets = (merits - mean) * roots
    rows -= centre
    rows *= roots[:, None]
    penalty = _PENALTY / len(merits) * np.eye(min(rows.shape))
    if len(rows) < len(centre):  # the same answer from a smaller system
        slopes = solve(rows @ rows.T + penalty, targets, assume_a="pos") @ rows
    else:
        slopes = solve(rows.T @ rows + penalty, targets @ rows, assume_a="pos")
    return mean - centre @ slopes, slopes
