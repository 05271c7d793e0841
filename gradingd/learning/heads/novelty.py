"""How unlike the taught fruit another one is. Above 1, it is unfamiliar.

Three distances are each measured against the taught fruit's own variety: over the whole look, in
mean colour, and in the finest grain. Another camera shows most in the last two, which are too few
features to count in the first.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from gradingd.capture.views import Doubles, Floats
from gradingd.learning.heads.graph import Graph
from gradingd.vision.score import COLOUR, GRAIN, LOOK, RESOLUTION

_ASPECTS = (LOOK, COLOUR, GRAIN)
_LEAST_VARIANCE = 0.1  # in any direction, against 1 for a feature
_REACH = 1.25  # familiar fruit may lie so far beyond the strangest of the unseen examples
_WORST_SHARE = 0.9  # of the worst grade is familiar. The rest goes to that grade in any case.
_DISTANCES = """
    whitened = Gemm(peel, whiten, centre)
    squares = Mul(whitened, whitened)
    sums = MatMul(squares, aspects)
    distances = Sqrt(sums)
"""
_NOVELTY = """
    is_worst = Less(score, lowest_cut)
    reach = Where(is_worst, worst_reach, better_reach)
    shares = Div(distances, reach)
    novelty = ReduceMax<axes = [1]>(shares)
"""


def fit_distances(features: Floats) -> Graph:
    """Return a graph of how far a fruit lies from these, with a column for each aspect."""
    mean = features.mean(axis=0)
    scale, parts = np.diag(1 / np.hypot(features.std(axis=0), RESOLUTION)), []
    for columns in _ASPECTS:
        variances, axes = np.linalg.eigh(np.cov((features @ scale[:, columns]).T))
        parts.append(scale[:, columns] @ axes / np.sqrt(variances + _LEAST_VARIANCE))
    whiten = np.hstack(parts)
    aspects = block_diag(*(np.full((len(each), 1), 1 / len(each)) for each in _ASPECTS))
    constants = {"whiten": whiten, "centre": -mean @ whiten, "aspects": aspects}
    return Graph("distances", _DISTANCES, constants)


def reach(unseen: Doubles) -> Doubles:
    """Return the distances at which fruit becomes unfamiliar, given those of unseen examples."""
    # A few examples do not show how far their kind can lie.
    return np.asarray((_REACH + 10 / max(len(unseen), 1)) * unseen.max(axis=0, initial=1))


def novelty_graph(distances: Graph, better: Doubles, worst: Doubles, lowest_cut: float) -> Graph:
    """Give fruit that scores as the worst grade a reach of its own: faults vary far more.

    `better` and `worst` are the distances of unseen examples.
    """
    constants: dict[str, ArrayLike] = {
        **distances.constants,
        "lowest_cut": lowest_cut,
        "better_reach": reach(better),
        "worst_reach": np.maximum(reach(better), np.quantile(worst, _WORST_SHARE, axis=0)),
    }
    return Graph("novelty", distances.steps + _NOVELTY, constants)
