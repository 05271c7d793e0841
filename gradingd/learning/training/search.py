"""Choosing four features: a ranking of each alone, then every set of four among the best.

This is the selection of Recce et al., section 5.1.
"""

import numpy as np
from numba import float32, int64

from gradingd.capture.views import Floats, Indices
from gradingd.kernel import inlined, kernel, reads

_SHORTLIST = 50


def _standardised(features: Floats) -> Floats:
    centred = features - features.mean(axis=0, dtype=float)
    return np.asarray(centred / (centred.std(axis=0) + 1e-12), np.float32)


def rank_features(features: Floats, stems: Indices) -> Floats:
    """Return how well each column alone parts stems from defects, whatever its units."""
    scaled = _standardised(features)
    stem, defect = scaled[stems == 1], scaled[stems == 0]
    apart = abs(stem.mean(axis=0) - defect.mean(axis=0))
    return np.asarray(apart / (stem.var(axis=0) + defect.var(axis=0) + 1e-12))


@inlined
def _count_stems(three: Floats, fourth: Floats) -> int:
    count = np.int32(0)
    for k in range(len(three)):
        count = np.int32(count + (three[k] + fourth[k] > 0))
    return int(count)


@kernel(reads(float32, 2), int64)
def _best_four(votes: Floats, stems: int) -> tuple[int, int, int, int]:
    """Try every four rows of features × samples, where the stems come first."""
    features, samples = votes.shape
    three = np.empty(samples, np.float32)
    least, best = np.inf, (0, 1, 2, 3)
    for a in range(features):
        for b in range(a + 1, features):
            for c in range(b + 1, features):
                for k in range(samples):
                    three[k] = votes[a, k] + votes[b, k] + votes[c, k]
                for d in range(c + 1, features):
                    found = _count_stems(three[:stems], votes[d, :stems])
                    mistaken = _count_stems(three[stems:], votes[d, stems:])
                    error = (1 - found / stems + mistaken / (samples - stems)) / 2
                    if error < least:
                        least, best = error, (a, b, c, d)
    return best


def select_four(features: Floats, stems: Indices, shortlist: int = _SHORTLIST) -> list[int]:
    """Return the four columns of the shortlist with which the nearest class mean errs least.

    The error is the mean of the two classes' rates.
    """
    columns = np.argsort(-rank_features(features, stems))[:shortlist]
    scaled = _standardised(features[:, columns])
    stem, defect = scaled[stems == 1], scaled[stems == 0]
    ordered = np.concatenate([stem, defect])
    # Squared distance is a sum over features, so each one's vote is worked out only once.
    votes = (ordered - defect.mean(axis=0)) ** 2 - (ordered - stem.mean(axis=0)) ** 2
    best = _best_four(np.ascontiguousarray(votes.T), len(stem))
    return [int(columns[k]) for k in best]
