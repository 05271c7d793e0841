"""The network that clears sound views by their histograms, and its training."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gradingd.learning.training.examples import Example, require
from gradingd.learning.training.torch_training import export, fit
from gradingd.vision.histogram import BINS, HISTOGRAMS, PLANES, histogram_inputs

_CAMERAS = 2  # that each example is shown through
_BATCH, _EPOCHS = 256, 8
_HELD_OUT_EVERY = 5
_VIEWS_MISSED = 0.004  # of the blemished ones that it has not learnt from


class HistogramNetwork(nn.Module):
    """Gives the log odds that a view is blemished, from the area in each tail of each histogram."""

    def __init__(self) -> None:
        super().__init__()
        half = torch.ones(BINS // 2, BINS // 2)
        self.register_buffer("tails", torch.block_diag(half.triu(), half.tril()))
        inputs = HISTOGRAMS * BINS + len(PLANES)
        self.layers = nn.Sequential(
            *(nn.Linear(inputs, 96), nn.ReLU(), nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 1))
        )

    def forward(self, histograms: Tensor, peel: Tensor) -> Tensor:
        tails = (histograms @ self.get_buffer("tails") + 4).log().flatten(1)
        odds: Tensor = self.layers(torch.cat([tails / 3 - 1, 4 * peel - 1], 1))
        return odds[:, 0]


def train_histogram(examples: Sequence[Example], seed: int) -> tuple[bytes, float]:
    """Return the graph, and the log odds below which a view is cleared."""
    rng, inputs, truth, unseen = Random(seed), [], [], []
    for number, example in enumerate(examples):
        blemished = [example.is_blemished(view) for view in range(example.views.count)]
        for _ in range(_CAMERAS if example.recolour else 1):
            inputs.append(histogram_inputs(example.recoloured(rng).views))
            truth += blemished
            unseen += [number % _HELD_OUT_EVERY == 0] * len(blemished)
    rows = {
        name: torch.from_numpy(np.concatenate([one[name] for one in inputs])) for name in inputs[0]
    }
    targets, held = torch.tensor(truth), torch.tensor(unseen)
    require("sound views", truth.count(False))
    require("blemished views", int((targets & held).sum()) * _HELD_OUT_EVERY)
    torch.manual_seed(seed)
    network, taught = HistogramNetwork(), (~held).nonzero()[:, 0]

    def odds(chosen: Tensor) -> Tensor:
        return network.forward(**{name: each[chosen] for name, each in rows.items()})

    def batch_loss() -> Tensor:
        chosen = taught[torch.randint(len(taught), (_BATCH,))]
        return functional.binary_cross_entropy_with_logits(odds(chosen), targets[chosen].float())

    fit(network, batch_loss, max(_EPOCHS * len(taught) // _BATCH, 50), 0.003, 0.1)
    sound_below = odds(held & targets).quantile(_VIEWS_MISSED).item()
    return export(
        network, {name: each[:1] for name, each in rows.items()}, ["blemished"]
    ), sound_below
