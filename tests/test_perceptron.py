import numpy as np

from gradingd.network import Network
from gradingd.perceptron import perceptron_graph


def test_all_layers_but_the_last_are_rectified():
    rng = np.random.default_rng(0)
    first, last = [
        (rng.normal(size=shape), rng.normal(size=shape[1])) for shape in ((4, 7), (7, 2))
    ]
    rows = rng.normal(size=(50, 4)).astype(np.float32)

    said = Network(perceptron_graph([first, last], "peel", "score"))(peel=rows)

    expected = np.maximum(rows @ first[0] + first[1], 0) @ last[0] + last[1]
    np.testing.assert_allclose(said["score"], expected, atol=1e-5)
