"""The layers of a perceptron as an ONNX graph, for weights that PyTorch did not fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Layer = tuple[NDArray[np.floating], NDArray[np.floating]]  # inputs × units, and the units' biases


def perceptron_graph(layers: Sequence[Layer], reads: str, gives: str) -> bytes:
    """Return a graph from rows of inputs to rows of units. All but the last are rectified."""
    nodes, weights, values = [], [], reads
    for depth, layer in enumerate(layers):
        names = f"matrix_{depth}", f"bias_{depth}"
        for name, array in zip(names, layer, strict=True):
            weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        sums = gives if depth == len(layers) - 1 else f"sums_{depth}"
        nodes.append(helper.make_node("Gemm", [values, *names], [sums]))
        if sums != gives:
            values = f"units_{depth}"
            nodes.append(helper.make_node("Relu", [sums], [values]))
    first = helper.make_tensor_value_info(reads, TensorProto.FLOAT, ["rows", len(layers[0][0])])
    last = helper.make_tensor_value_info(gives, TensorProto.FLOAT, ["rows", len(layers[-1][1])])
    graph = helper.make_graph(nodes, gives, [first], [last], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
