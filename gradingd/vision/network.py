"""Small feed-forward networks. Every one in the cascade runs through this kernel."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import float32, int64
from numpy.typing import NDArray

from gradingd.vision.kernel import kernel, reads
from gradingd.vision.model_header import StoredNetwork
from gradingd.vision.views import Floats, Indices


@kernel(reads(float32, 2), reads(int64, 1), reads(float32, 1))
def forward(inputs: Floats, widths: Indices, weights: Floats) -> Floats:
    """Return a network's raw outputs for rows of inputs. Hidden units are rectified."""
    # A unit's values for all samples lie in a row, which makes the loops between layers long.
    start = widths[0] * widths[1]
    values = np.dot(weights[:start].reshape(widths[0], widths[1]).T, inputs.T)
    for layer in range(1, len(widths)):
        width, last = widths[layer], layer == len(widths) - 1
        floor = float32(-np.inf if last else 0)
        for unit in range(width):
            row, bias = values[unit], weights[start + unit]
            for k in range(len(row)):
                row[k] = max(row[k] + bias, floor)
        if not last:
            stop = start + width + width * widths[layer + 1]
            values = np.dot(weights[start + width : stop].reshape(width, -1).T, values)
            start = stop
    return np.ascontiguousarray(values.T)


@dataclass(frozen=True, slots=True)
class Network:
    """A network that reads some columns of a step's features, and gives logits."""

    widths: Indices  # of the layers, with every feature of the step in the first
    weights: Floats  # for each layer its matrix, then its biases

    @classmethod
    def load(cls, stored: StoredNetwork, features: int) -> "Network":
        """Spread the first layer over all features, so that no columns are copied at run time."""
        values = np.frombuffer(stored.weights, "<f4")
        first = len(stored.columns) * stored.widths[0]
        matrix = np.zeros((features, stored.widths[0]), np.float32)
        matrix[list(stored.columns)] = values[:first].reshape(len(stored.columns), -1)
        weights = np.concatenate([matrix.ravel(), values[first:]])
        return cls(np.array([features, *stored.widths]), weights)

    def __call__(self, features: Floats) -> Floats:
        """Return one row of logits for each row of features."""
        return forward(features, self.widths, self.weights)


def store_network(
    columns: tuple[int, ...], layers: list[tuple[NDArray[np.floating], NDArray[np.floating]]]
) -> StoredNetwork:
    """Return the stored form of layers, each a matrix of inputs × units and its biases."""
    assert all(one[0].shape[1] == other[0].shape[0] for one, other in pairwise(layers))
    values = np.concatenate([part.ravel() for layer in layers for part in layer])
    widths = tuple(len(bias) for _, bias in layers)
    return StoredNetwork(columns, widths, values.astype("<f4").tobytes())
