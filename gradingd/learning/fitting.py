"""Fitting one network to its samples, and choosing where it draws its line."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.views import Floats
from gradingd.errors import InputError
from gradingd.learning.descent import (
    Layers,
    activate,
    class_errors,
    descend,
    propagate,
    random_layers,
)
from gradingd.vision.model_header import StoredNetwork
from gradingd.vision.network import Network, store_network

_MIN_EXAMPLES = 10
_MIN_STEPS = 1500
_MAX_BATCH = 2048
_SCALING_ROWS = 20_000

Samples = NDArray[np.float16 | np.float32]  # many wide samples may be kept at half the size


@dataclass(frozen=True, slots=True)
class Design:
    """Which of a step's features a network reads, its hidden layers, and how hard it is trained."""

    columns: tuple[int, ...]
    hidden: tuple[int, ...]
    epochs: int = 20
    decay: float = 0.5  # of the weights, against learning the samples by heart
    pace: float = 1.0  # as a share of the usual learning rate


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


def require(what: str, count: int | np.integer) -> None:
    """Refuse to learn a class from almost nothing."""
    if count < _MIN_EXAMPLES:
        raise InputError(
            f"the fruit shows only {count} {what}, and training needs {_MIN_EXAMPLES}. "
            "Record more fruit."
        )


def as_shares(labels: NDArray[np.generic], weights: Floats | float = 1.0) -> Floats:
    """Return samples × classes, with each sample's weight under its label."""
    numbers = labels.astype(int)
    return np.asarray(np.eye(numbers.max() + 1)[numbers] * np.c_[weights], np.float32)


def fit(
    design: Design, features: Floats, shares: Floats, seed: int, start: Fitted | None = None
) -> Fitted:
    """Fit probabilities to weighted shares. Two classes give one output, and more give one each.

    With more than two, it can carry on from an earlier fit.
    """
    rng, rows = np.random.default_rng(seed), _Rows(design, features)
    widths = [len(design.columns), *design.hidden, shares.shape[1]]
    layers = rows.unfitted(start) if start else random_layers(widths, rng)

    def gradients() -> Layers:
        batch = rng.integers(len(features), size=rows.batch)
        values = activate(layers, rows.scaled(batch))
        return propagate(layers, values, class_errors(values[-1], shares[batch]))[0]

    descend(layers, gradients, rows.steps, design.decay, design.pace)
    return rows.fitted(layers)


def fit_pooled(
    design: Design, features: Samples, inner: Design, parts: Samples, shares: Floats, seed: int
) -> tuple[Fitted, Fitted]:
    """Fit a network together with an inner one that reads each of a sample's parts alike.

    The inner outputs' means over the parts, and then their maxima, follow the features.
    """
    rng, rows, units = np.random.default_rng(seed), _Rows(design, features), inner.hidden[-1]
    part_rows = _Rows(inner, parts)
    shared = random_layers([parts.shape[2], *inner.hidden], rng)
    layers = random_layers([len(design.columns) + 2 * units, *design.hidden, shares.shape[1]], rng)

    def gradients() -> Layers:
        batch = rng.integers(len(features), size=rows.batch)
        below = activate(shared, part_rows.scaled(batch).reshape(-1, parts.shape[2]))
        each = below[-1].reshape(len(batch), -1, units)
        most = each.max(axis=1)
        above = activate(layers, np.hstack([rows.scaled(batch), each.mean(axis=1), most]))
        upper, errors = propagate(layers, above, class_errors(above[-1], shares[batch]))
        pooled = (errors @ layers[0][len(design.columns) : -1].T)[:, None]
        errors = pooled[..., :units] / each.shape[1] + pooled[..., units:] * (each == most[:, None])
        return propagate(shared, below, errors.reshape(-1, units))[0] + upper

    descend(shared + layers, gradients, rows.steps, design.decay, design.pace)
    outer = rows.fitted(layers)
    outer.columns += tuple(range(features.shape[1], features.shape[1] + 2 * units))
    return outer, part_rows.fitted(shared)


class _Rows:
    """A design's columns of the features, scaled one batch at a time to spare a copy of all."""

    def __init__(self, design: Design, features: Samples) -> None:
        self._columns = design.columns
        every = design.columns == tuple(range(features.shape[-1]))
        self._features = features if every else features.take(design.columns, axis=-1)
        some = self._features[:: len(features) // _SCALING_ROWS + 1].reshape(-1, len(self._columns))
        some = some.astype(np.float32)
        self._mean, self._scale = some.mean(axis=0), 1 / (some.std(axis=0) + np.float32(1e-6))
        self.batch = int(np.clip(len(features) // 1000, 128, _MAX_BATCH))
        self.steps = max(design.epochs * len(features) // self.batch, _MIN_STEPS)

    def scaled(self, batch: NDArray[np.int64]) -> Floats:
        rows = self._features.take(batch, axis=0).astype(np.float32, copy=False)
        rows -= self._mean
        rows *= self._scale
        return rows

    def unfitted(self, network: Fitted) -> Layers:
        """Return a network as layers that read scaled features."""
        layers = [np.vstack(layer) for layer in network.layers]
        layers[0][-1] += self._mean @ layers[0][:-1]
        layers[0][:-1] /= self._scale[:, None]
        return layers

    def fitted(self, layers: Layers) -> Fitted:
        """Return trained layers as a network that reads unscaled features."""
        first = layers[0][: len(self._columns)]
        first *= self._scale[:, None]
        layers[0][-1] -= self._mean @ first
        if layers[-1].shape[1] == 2:
            layers[-1] = np.diff(layers[-1])
        return Fitted(self._columns, [(layer[:-1], layer[-1]) for layer in layers])
