from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradingd.vision.network import Network, store_network

FEATURES = 23


@given(
    columns=st.lists(st.integers(0, FEATURES - 1), min_size=1, unique=True),
    widths=st.lists(st.integers(1, 19), min_size=1, max_size=4),
    samples=st.integers(0, 37),
)
def test_a_network_is_rectified_matrix_products_over_its_columns(columns, widths, samples):
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(0, 0.5, (inputs, units)), rng.normal(size=units))
        for inputs, units in pairwise([len(columns), *widths])
    ]
    features = rng.standard_normal((samples, FEATURES), np.float32)

    logits = Network.load(store_network(tuple(columns), layers), FEATURES)(features)

    values = features[:, columns]
    for matrix, bias in layers[:-1]:
        values = np.maximum(values @ matrix + bias, 0)
    np.testing.assert_allclose(logits, values @ layers[-1][0] + layers[-1][1], atol=1e-4)
