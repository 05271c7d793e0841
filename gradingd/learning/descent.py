"""Back-propagation for the cascade's networks.

scikit-learn's cannot learn shares of a tile, nor one network that is shared between the sectors of
a patch. A layer here is one matrix, whose last row holds the biases.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from gradingd.capture.views import Floats

Layers = list[Floats]

_RATE = 8e-4
_MOMENTUM = 0.92
_WARM_STEPS = 50
_COOLING = 0.7  # the share of the steps over which the rate falls to nothing
# The odd polynomial of Jordan et al.'s Muon, which takes any singular value near to 1.
_LEVELLING = (3.4445, -4.775, 2.0315)


def random_layers(widths: Sequence[int], rng: np.random.Generator) -> Layers:
    """Return layers to start from, given the number of inputs and then each layer's units."""
    return [
        np.pad(rng.normal(0, inputs**-0.5, (inputs, units)), ((0, 1), (0, 0))).astype(np.float32)
        for inputs, units in pairwise(widths)
    ]


def activate(layers: Layers, inputs: Floats) -> list[Floats]:
    """Return the inputs, each hidden layer's rectified values, and the outputs."""
    values = [inputs]
    for layer in layers:
        sums = values[-1] @ layer[:-1]
        sums += layer[-1]
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0, out=sums))
    return values


def propagate(layers: Layers, values: list[Floats], errors: Floats) -> tuple[Layers, Floats]:
    """Return each layer's gradient, and the errors of the first layer's units."""
    gradients: Layers = []
    for depth in reversed(range(len(layers))):
        gradients.insert(0, np.vstack([values[depth].T @ errors, errors.sum(axis=0)]))
        if depth:
            errors = errors @ layers[depth][:-1].T
            errors *= values[depth] > 0
    return gradients, errors


def class_errors(logits: Floats, shares: Floats) -> Floats:
    """Return the gradient of the cross-entropy. A row of shares adds up to its weight."""
    # The floor keeps denormal numbers, which are very slow, out of the gradients.
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -16))
    return np.asarray(odds * (shares.sum(axis=1) / odds.sum(axis=1))[:, None] - shares)


def descend(
    layers: Layers, gradients: Callable[[], Layers], steps: int, decay: float, pace: float = 1
) -> None:
    """Improve the layers in place. `gradients` draws a new batch each time."""
    drifts = [np.zeros_like(layer) for layer in layers]
    for step in range(steps):
        rate = pace * _RATE * min((step + 1) / _WARM_STEPS, 1, (1 - step / steps) / _COOLING)
        for layer, drift, gradient in zip(layers, drifts, gradients(), strict=True):
            gradient += 1e-4 * layer  # or the drift of a dead unit would become denormal
            drift += (1 - _MOMENTUM) * (gradient - drift)
            ahead = drift + (1 - _MOMENTUM) * (gradient - drift)
            layer[:-1] *= 1 - rate * decay
            layer -= rate * max(layer.shape) ** 0.5 * _levelled(ahead)


def _levelled(matrix: Floats) -> Floats:
    """Give every direction of a step the same length, so that rare features learn as fast."""
    if matrix.shape[0] > matrix.shape[1]:
        return _levelled(matrix.T).T
    first, third, fifth = _LEVELLING
    matrix = matrix / np.linalg.norm(matrix)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = first * matrix + (third * square + fifth * square @ square) @ matrix
    return matrix
