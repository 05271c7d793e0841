import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from gradingd.learning.descent import activate, class_errors, propagate, random_layers
from gradingd.learning.fitting import Design, as_shares, fit, fit_pooled


def test_gradients_are_those_of_the_weighted_cross_entropy():
    rng = np.random.default_rng(0)
    layers = [layer + rng.normal(0, 0.1, layer.shape) for layer in random_layers([4, 6, 5, 3], rng)]
    inputs, shares = rng.normal(size=(9, 4)), rng.uniform(0, 2, (9, 3))

    def loss(moved):
        return -(shares * log_softmax(activate(moved, inputs)[-1], axis=1)).sum()

    values = activate(layers, inputs)
    gradients, _ = propagate(layers, values, class_errors(values[-1], shares))

    for depth, gradient in enumerate(gradients):
        nudge = rng.normal(0, 1e-7, gradient.shape)
        moved = [layer + (nudge if k == depth else 0) for k, layer in enumerate(layers)]
        assert loss(moved) - loss(layers) == pytest.approx((gradient * nudge).sum(), rel=1e-3)


def test_a_network_learns_shares_from_its_columns_in_any_units():
    rng = np.random.default_rng(1)
    plain = rng.normal(size=(4000, 3))
    shares = softmax(np.c_[plain[:, 0], abs(plain[:, 2]), np.zeros(4000)], axis=1).astype("f4")
    features = (plain * [1000, 1, 0.01] + [5000, 0, 1]).astype("f4")

    network = fit(Design((0, 2), (16,), decay=0.05), features[:3000], shares[:3000], seed=0)

    assert abs(softmax(network(features[3000:]), axis=1) - shares[3000:]).mean() < 0.01


def test_a_slow_second_round_carries_on_from_the_first():
    rng = np.random.default_rng(0)
    features = rng.normal(50, (1, 20), (2000, 2)).astype(np.float32)
    shares = as_shares(np.digitize(features[:, 1], [40, 60]))
    first = fit(Design((0, 1), (8,)), features, shares, 0)
    before, shifted = first(features), features + np.float32(7)

    second = fit(Design((0, 1), (8,), pace=1e-5), shifted, shares, 1, start=first)

    np.testing.assert_allclose(second(features), before, atol=0.02)
    assert (first(features) == before).all()


def test_two_classes_give_one_output_with_the_odds_of_their_weights():
    labels = np.arange(1000) % 2 == 1
    features = np.ones((1000, 1), np.float32)
    shares = as_shares(labels, np.where(labels, 3, 1))

    [[log_odds]] = fit(Design((0,), (4,), decay=0), features, shares, seed=0)(features[:1])

    assert expit(log_odds) == pytest.approx(0.75, abs=0.03)


def test_a_pooled_network_finds_the_one_part_that_matters():
    rng = np.random.default_rng(2)
    parts, features = rng.normal(size=(3000, 5, 2)), rng.normal(size=(3000, 2)).astype("f4")
    truth = (parts.min(axis=2).max(axis=1) > 0.3) == (features[:, 1] > 0)
    parts = (parts * 50 + 200).astype("f4")
    designs = Design((1,), (16,), epochs=100, decay=0.05), Design((0, 1), (16, 4))

    outer, inner = fit_pooled(
        designs[0], features[:2500], designs[1], parts[:2500], as_shares(truth[:2500]), seed=0
    )

    called = outer(inner.network(2).pool(features, parts))[:, 0] > 0
    assert (called == truth)[2500:].mean() > 0.93
