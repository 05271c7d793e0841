from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradingd.vision.network import Network, store_network

FEATURES = 23


@given(
    columns=st.lists(st.integers(0, FEATURES - 1), min_size=1, unique=True),
    widths=st.lists(st.integers(1, 50), min_size=1, max_size=4),
    samples=st.integers(0, 37),
)
def test_a_network_is_rectified_matrix_products_over_its_columns(columns, widths, samples):
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(0, 0.3, (inputs, units)), rng.normal(size=units))
        for inputs, units in pairwise([len(columns), *widths])
    ]
    features = rng.standard_normal((samples, FEATURES), np.float32)

    logits = Network.load(store_network(tuple(columns), layers), FEATURES)(features)

    values = features[:, columns]
    for matrix, bias in layers[:-1]:
        values = np.maximum(values @ matrix + bias, 0)
    np.testing.assert_allclose(logits, values @ layers[-1][0] + layers[-1][1], atol=1e-4)


@given(samples=st.integers(0, 5), each=st.integers(1, 8), units=st.integers(1, 40))
def test_pooling_follows_the_features_with_means_and_maxima_over_parts(samples, each, units):
    rng = np.random.default_rng(0)
    matrix, bias = rng.normal(size=(FEATURES, units)), rng.normal(size=units)
    network = Network.load(store_network(tuple(range(FEATURES)), [(matrix, bias)]), FEATURES)
    features = rng.standard_normal((samples, 3), np.float32)
    parts = rng.standard_normal((samples, each, FEATURES), np.float32)

    outputs = parts @ matrix + bias
    expected = np.hstack([features, outputs.mean(axis=1), outputs.max(axis=1)])
    np.testing.assert_allclose(network.pool(features, parts), expected, atol=1e-4)
