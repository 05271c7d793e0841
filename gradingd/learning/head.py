"""Fit the small network that turns a fruit's description into its quality score.

The score counts grades: about 0 for the worst, and one more for each better one. It is a weighted
mean of two fits. In the cautious fit, any departure from the typical fruit of the best grade can
only lower the score, which carries over to faults that the examples lack. The free fit gives each
feature a line with one bend, at its mean, which pays when there are many examples.
"""

import numpy as np
from scipy.optimize import minimize

from gradingd.vision.model_header import StoredNetwork
from gradingd.vision.network import store_network
from gradingd.vision.score import AREAS, FEATURES, RESOLUTION
from gradingd.vision.views import Doubles, Floats, Indices

_PENALTY = 0.2
_EVEN_ROWS = 750  # with so many, the two fits have an equal share of the score


def fit_head(features: Floats, merits: Indices, area_say: float) -> StoredNetwork:
    """Fit to each fruit's merit, which is 0 for the worst grade. Every grade weighs the same.

    `area_say` is how much each defect area counts, against 1 for each other feature.
    """
    weights = 1 / np.bincount(merits)[merits]
    weights /= weights.sum()
    scale = 1 / (np.hypot(features.std(axis=0), RESOLUTION) * np.sqrt(FEATURES))
    scale[AREAS] *= area_say
    typical, mean = np.median(features[merits == merits.max()], axis=0), weights @ features
    # Three units read each feature: above the typical, below it, and above the mean.
    matrix = np.hstack([np.diag(scale), -np.diag(scale), np.diag(scale)])
    bias = np.concatenate([-typical * scale, typical * scale, -mean * scale])
    hidden = np.maximum(features @ matrix + bias, 0)
    centre = weights @ hidden
    hidden -= centre
    penalty = _PENALTY / len(merits)

    above, below, bent = np.split(hidden, 3, axis=1)
    offset, cautious = _fit_cautious(np.hstack([above, below]), merits, weights, penalty)
    # What lies below the mean is what lies above it, less the straight line.
    rising, falling = _fit_free(np.hstack([bent, bent - above + below]), merits, weights, penalty)
    free = np.concatenate([-falling, falling, rising + falling])

    caution = _EVEN_ROWS / (_EVEN_ROWS + len(merits))
    output = (1 - caution) * free + caution * np.pad(cautious, (0, FEATURES))
    output_bias = (1 - caution) * weights @ merits + caution * offset - centre @ output
    layers = [(matrix, bias), (output[:, None], np.array([output_bias]))]
    return store_network(tuple(range(FEATURES)), layers)


def _fit_free(sides: Doubles, merits: Indices, weights: Doubles, penalty: float) -> Doubles:
    """Return the slopes above and below the mean, by ridge regression."""
    weighted = sides.T * weights
    gram = weighted @ sides + penalty * np.eye(2 * FEATURES)
    return np.asarray(np.linalg.solve(gram, weighted @ merits).reshape(2, FEATURES), float)


def _fit_cautious(
    departures: Doubles, merits: Indices, weights: Doubles, penalty: float
) -> tuple[float, Doubles]:
    # It is no error to score the best grade too high, or the worst too low.
    floor = np.where(merits == 0, 0, -np.inf)
    ceiling = np.where(merits == merits.max(), 0, np.inf)

    def loss(values: Doubles) -> tuple[float, Doubles]:
        offset, slopes = values[0], values[1:]
        errors = np.clip(departures @ slopes + offset - merits, floor, ceiling)
        pull = weights * errors
        gradient = np.append(pull.sum(), pull @ departures + penalty * slopes)
        return pull @ errors + penalty * slopes @ slopes, 2 * gradient

    bounds = [(None, None)] + [(None, 0)] * departures.shape[1]
    best = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[0], best[1:]
