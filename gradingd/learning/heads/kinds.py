"""A head for grades that are different kinds of fruit, and do not lie along one score.

Logistic regression gives each grade its own odds. The score is the merit of the likeliest grade,
drawn towards that of a close rival.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from gradingd.capture.views import Floats, Indices
from gradingd.learning.heads.graph import Graph, balanced
from gradingd.vision.score import FEATURES, LOOK, RESOLUTION

_PENALTY = 100.0
_SHARPNESS = 4.0  # else a fruit that is torn between the best and the worst would get neither
_STEPS = """
    odds = Gemm(peel, slopes, offsets)
    chances = Softmax(odds)
    score = MatMul(chances, merits)
"""


def fit_kinds(features: Floats, merits: Indices) -> Graph:
    """Fit to each fruit's merit, which is 0 for the worst grade."""
    mean = features.mean(axis=0)
    scale = np.diag(1 / np.hypot(features.std(axis=0), RESOLUTION))[:, LOOK]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = LogisticRegression(alpha=_PENALTY).fit(
            (features - mean) @ scale, merits, balanced(merits) * len(merits)
        )
    slopes, offsets = scale @ fit.coef_.T, fit.intercept_
    if len(offsets) == 1:  # of two grades, it gives only the better one's odds
        slopes, offsets = np.c_[np.zeros(FEATURES), slopes], np.r_[0, offsets]
    constants = {
        "slopes": _SHARPNESS * slopes,
        "offsets": _SHARPNESS * (offsets - mean @ slopes),
        "merits": fit.classes_[:, None],
    }
    return Graph("score", _STEPS, constants)
