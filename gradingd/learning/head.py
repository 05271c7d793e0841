"""Fit the small network that turns a fruit's description into its quality score.

The score counts grades: about 0 for the worst, and one more for each better one. It is the mean
of two fits that share one hidden layer. In the cautious fit, any departure from the typical fruit
of the best grade can only lower the score, which carries over to faults that the examples lack.
The free fit may weigh anything either way, which pays when there are many examples.
"""

import numpy as np
from scipy.optimize import minimize

from gradingd.vision.model_header import StoredNetwork
from gradingd.vision.network import store_network
from gradingd.vision.score import AREAS, FEATURES, RESOLUTION
from gradingd.vision.views import Doubles, Floats, Indices

_MIXED_UNITS = 256
_PENALTY = 0.3


def fit_head(features: Floats, merits: Indices, area_say: float) -> StoredNetwork:
    """Fit to each fruit's merit, which is 0 for the worst grade. Every grade weighs the same.

    `area_say` is how much each defect area counts, against 1 for each other feature.
    """
    weights = 1 / np.bincount(merits)[merits]
    weights /= weights.sum()
    matrix, bias = _hidden_layer(features, merits, area_say)
    hidden = np.maximum(features @ matrix + bias, 0)
    centre = weights @ hidden
    hidden -= centre
    penalty = _PENALTY / len(merits)

    weighted = hidden.T * weights
    gram = weighted @ hidden + penalty * np.eye(len(bias))
    free = np.linalg.solve(gram, weighted @ merits)
    departures = np.ascontiguousarray(hidden[:, : 2 * FEATURES])
    offset, cautious = _fit_cautious(departures, merits, weights, penalty)

    output = (free + np.pad(cautious, (0, _MIXED_UNITS))) / 2
    output_bias = (weights @ merits + offset) / 2 - centre @ output
    layers = [(matrix, bias), (output[:, None], np.array([output_bias]))]
    return store_network(tuple(range(FEATURES)), layers)


def _hidden_layer(features: Floats, merits: Indices, area_say: float) -> tuple[Doubles, Doubles]:
    """Give each feature a unit for too much and one for too little, and add random mixtures."""
    typical = np.median(features[merits == merits.max()], axis=0)
    spread = np.hypot(features.std(axis=0), RESOLUTION)
    spread[AREAS] /= area_say
    rng = np.random.default_rng(0)
    mixtures = rng.normal(size=(FEATURES, _MIXED_UNITS))
    # These scales give the single features and the mixtures an equal say.
    mixed_scale = np.sqrt(2 / _MIXED_UNITS)
    units = np.hstack([np.eye(FEATURES), -np.eye(FEATURES), mixed_scale * mixtures])
    matrix = units / (np.sqrt(FEATURES) * spread[:, None])
    shifts = np.pad(mixed_scale * rng.normal(0, 0.5, _MIXED_UNITS), (2 * FEATURES, 0))
    return matrix, shifts - typical @ matrix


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
