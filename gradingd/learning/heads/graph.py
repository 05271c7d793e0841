"""A head as an ONNX graph from `peel`, the rows of `vision.score.describe`, to named outputs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from onnx import numpy_helper, parser

from gradingd.capture.views import Doubles, Floats, Indices
from gradingd.network import Network
from gradingd.vision.score import FEATURES


class Graph(NamedTuple):
    """Steps in ONNX's text form, and the constants that they name."""

    output: str
    steps: str
    constants: Mapping[str, ArrayLike]

    def __call__(self, peel: Floats) -> Doubles:
        """Return the output's row for each fruit."""
        return Network(encode(self))(peel=np.ascontiguousarray(peel))[self.output].astype(float)


def encode(*parts: Graph) -> bytes:
    """Join graphs into one. Each may read the outputs of those before it."""
    outputs = ", ".join(f"float[n, ?] {part.output}" for part in parts)
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> head (float[n, {FEATURES}] peel) => ({outputs})'
        f"{{ {' '.join(part.steps for part in parts)} }}"
    )
    for part in parts:
        for name, value in part.constants.items():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value, "f4"), name))
    return bytes(model.SerializeToString())


def balanced(merits: Indices) -> Doubles:
    """Return each fruit's weight. They add up to 1, and every grade has the same share."""
    counts = np.bincount(merits)
    return np.asarray(1 / (counts[merits] * len(counts)), float)
