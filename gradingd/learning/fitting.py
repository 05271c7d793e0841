"""Fitting one network with scikit-learn, and choosing where it draws its line."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from gradingd.vision.model_header import StoredNetwork
from gradingd.vision.network import Network, store_network
from gradingd.vision.views import Floats, Indices

# Learning rates, and the share of the steps that is taken at each.
_SCHEDULE = ((3e-3, 0.45), (1e-3, 0.3), (3e-4, 0.15), (6e-5, 0.1))
_MIN_STEPS = 3000


@dataclass(frozen=True, slots=True)
class Design:
    """Which of a step's features a network reads, its hidden layers, and how hard it is trained."""

    columns: tuple[int, ...]
    hidden: tuple[int, ...]
    epochs: int = 20
    penalty: float = 1e-3


@dataclass(slots=True)
class Fitted:
    """A network's layers, as matrices and biases that read unscaled features."""

    columns: tuple[int, ...]
    layers: list[tuple[Floats, Floats]]

    def stored(self) -> StoredNetwork:
        """Return the form that a model file holds."""
        return store_network(self.columns, self.layers)

    def network(self, features: int) -> Network:
        """Return it ready to run, in a step that has this many features."""
        return Network.load(self.stored(), features)

    def __call__(self, features: Floats) -> Floats:
        """Return logits for whole rows of a step's features."""
        return self.network(features.shape[1])(features)

    def shift(self, log_odds: float) -> None:
        """Lean a network with one output towards yes."""
        self.layers[-1][1][:] += log_odds

    def with_two_outputs(self) -> "Fitted":
        """Return a network with one output as one with an output for no and one for yes."""
        matrix, bias = self.layers[-1]
        halves = np.array([-0.5, 0.5], np.float32)
        return Fitted(self.columns, [*self.layers[:-1], (matrix * halves, bias * halves)])


def fit(
    design: Design,
    features: Floats,
    targets: NDArray[np.generic],
    seed: int,
    weights: Floats | None = None,
    rows: Indices | None = None,
) -> Fitted:
    """Fit a network by back-propagation. Two classes give one output, and more give one each.

    `rows` picks the row of features for each target, which spares a copy of millions of them.
    """
    rows = np.arange(len(features)) if rows is None else rows
    inputs = features[rows[:, None], design.columns]
    mean, spread = inputs[:200_000].mean(axis=0), inputs[:200_000].std(axis=0) + np.float32(1e-6)
    inputs -= mean
    inputs /= spread
    batch = int(np.clip(len(inputs) // 200, min(32, len(inputs)), 1024))
    epochs = max(design.epochs, _MIN_STEPS * batch / len(inputs))
    network = MLPClassifier(
        design.hidden,
        alpha=design.penalty,
        batch_size=batch,
        n_iter_no_change=10**9,
        random_state=np.random.RandomState(seed),
        warm_start=True,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for rate, share in _SCHEDULE:
            network.set_params(learning_rate_init=rate, max_iter=max(1, round(epochs * share)))
            network.fit(inputs, targets, sample_weight=weights)
    layers = list(zip(network.coefs_, network.intercepts_, strict=True))
    matrix, bias = layers[0]
    layers[0] = matrix / spread[:, None], bias - (mean / spread) @ matrix
    # Weights that the penalty has all but removed would be denormal, which is slow to multiply.
    return Fitted(design.columns, [(m * (abs(m) > 1e-8), b) for m, b in layers])
