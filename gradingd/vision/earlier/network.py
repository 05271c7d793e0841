"""Small feed-forward networks. Every one in the cascade runs through this kernel."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import float32, int64
from numpy.typing import NDArray

from gradingd.capture.views import Floats, Indices
from gradingd.kernel import kernel, reads
from gradingd.vision.dense import LANES, arrange, multiply
from gradingd.vision.model_header import StoredNetwork


@kernel(reads(float32, 2), reads(int64, 1), reads(float32, 1))
def forward(inputs: Floats, widths: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """Return a network's logits for rows of inputs, and what its last layer read."""
    values = hidden = inputs
    start = 0
    for layer in range(1, len(widths)):
        strips, depth = -(-widths[layer] // LANES), values.shape[1] + 1
        arranged = weights[start : start + strips * depth * LANES].reshape(strips, depth, LANES)
        floor = -np.inf if layer == len(widths) - 1 else 0  # hidden units are rectified
        hidden, values = values, multiply(values, arranged, floor)
        start += arranged.size
    out = np.empty((len(inputs), widths[-1]), np.float32)
    for unit in range(widths[-1]):
        for row in range(len(inputs)):
            out[row, unit] = values[row, unit]
    return out, hidden


@kernel(reads(float32, 2), reads(float32, 3), reads(int64, 1), reads(float32, 1))
def _pool(features: Floats, parts: Floats, widths: Indices, weights: Floats) -> Floats:
    (count, each, inputs), own, units = parts.shape, features.shape[1], widths[-1]
    values, _ = forward(parts.reshape(count * each, inputs), widths, weights)
    out = np.empty((count, own + 2 * units), np.float32)
    for k in range(count):
        for column in range(own):
            out[k, column] = features[k, column]
        for unit in range(units):
            total = most = values[k * each, unit]
            for row in range(k * each + 1, (k + 1) * each):
                total, most = total + values[row, unit], max(most, values[row, unit])
            out[k, own + unit], out[k, own + units + unit] = total / each, most
    return out


@dataclass(frozen=True, slots=True)
class Network:
    """A network that reads some columns of a step's features, and gives logits."""

    widths: Indices  # of the layers, with every feature of the step in the first
    weights: Floats  # each layer in turn, as `arrange` gives it

    @classmethod
    def load(cls, stored: StoredNetwork, features: int) -> "Network":
        """Spread the first layer over all features, so that no columns are copied at run time."""
        values, layers = np.frombuffer(stored.weights, "<f4"), []
        used, inputs = list(stored.columns), features
        for width in stored.widths:
            layer, values = np.split(values, [(len(used) + 1) * width])
            matrix = np.zeros((inputs, width), np.float32)
            matrix[used] = layer[:-width].reshape(-1, width)
            layers.append(arrange(matrix, layer[-width:]))
            used, inputs = list(range(width)), len(layers[-1]) * LANES
        return cls(np.array([features, *stored.widths]), np.concatenate(layers, axis=None))

    def __call__(self, features: Floats) -> Floats:
        """Return one row of logits for each row of features."""
        if features.shape[1] != self.widths[0]:
            raise ValueError("these are not the features that the network reads")
        return forward(features, self.widths, self.weights)[0]

    def pool(self, features: Floats, parts: Floats) -> Floats:
        """Read each sample's parts, and follow its features with the outputs' means and maxima."""
        if (len(parts), parts.shape[2]) != (len(features), self.widths[0]):
            raise ValueError("these are not the parts that the network reads")
        return _pool(features, parts, self.widths, self.weights)


def store_network(
    columns: tuple[int, ...], layers: list[tuple[NDArray[np.floating], NDArray[np.floating]]]
) -> StoredNetwork:
    """Return the stored form of layers, each a matrix of inputs × units and its biases."""
    assert all(one[0].shape[1] == other[0].shape[0] for one, other in pairwise(layers))
    values = np.concatenate([part.ravel() for layer in layers for part in layer])
    widths = tuple(len(bias) for _, bias in layers)
    return StoredNetwork(columns, widths, values.astype("<f4").tobytes())
