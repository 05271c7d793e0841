from itertools import combinations

import numpy as np
import pytest
from scipy.stats import zscore

from gradingd.learning.training.search import rank_features, select_four


def samples(seed, count, columns):
    rng = np.random.default_rng(seed)
    stems = (rng.random(count) < 0.3).astype(int)
    features = rng.normal(size=(count, columns)) + np.outer(stems, rng.uniform(-1, 1, columns))
    return (features * 10 ** rng.uniform(-3, 3, columns)).astype(np.float32), stems


def nearest_mean_error(features, stems):
    scaled = zscore(features.astype(float))
    means = [scaled[stems == kind].mean(axis=0) for kind in (0, 1)]
    called = np.linalg.norm(scaled[:, None] - means, axis=2).argmin(axis=1)
    return np.mean([(called[stems == kind] != kind).mean() for kind in (0, 1)])


def test_rank_is_the_gap_over_the_summed_variances_in_any_units():
    values, stems = np.array([-1, 1, 5, 7], np.float32), np.array([0, 0, 1, 1])
    features = np.column_stack([values, 1000 * values + 3, -values, 0 * values])
    # The variance of all is 10, so in standard units the gap is 6/√10 and each variance is 1/10.
    expected = 6 / 10**0.5 / 0.2
    assert rank_features(features, stems) == pytest.approx([expected] * 3 + [0], rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_what_brute_force_finds_among_the_shortlist(seed):
    features, stems = samples(seed, 301, 14)
    shortlist = np.argsort(-rank_features(features, stems))[:9]

    chosen = select_four(features, stems, shortlist=9)

    least = min(nearest_mean_error(features[:, four], stems) for four in combinations(shortlist, 4))
    assert len(set(chosen) & set(shortlist)) == 4
    assert nearest_mean_error(features[:, chosen], stems) == pytest.approx(least)


def test_four_of_fifty_prefers_features_that_complement_each_other():
    rng, stems = np.random.default_rng(0), np.arange(4000) % 2
    echoes = rng.normal(size=(4000, 1)) + rng.normal(0, 0.05, (4000, 46)) + 1.5 * stems[:, None]
    weaker = rng.normal(size=(4000, 3)) + 1.2 * stems[:, None]
    features = np.hstack([echoes, rng.normal(size=(4000, 30)), weaker]).astype(np.float32)

    echo, *others = sorted(select_four(features, stems))

    assert echo < 46
    assert others == [76, 77, 78]
