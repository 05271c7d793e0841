"""The network that tells the fruit's ends by their Zernike moments, and its training."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from gradingd.capture.views import Records, Views
from gradingd.learning.training.examples import Example, require
from gradingd.learning.training.torch_training import export, fit
from gradingd.vision.stem import BODY_CUES, CANDIDATES_A_SIDE, body_cues, stem_inputs
from gradingd.vision.tiles import KINDS
from gradingd.vision.zernike import ORDERS, PLANES

_BATCH, _EPOCHS = 128, 14
# A simulated stem lies exactly on the body's axis and a real one does not. So the body is read
# at a wrong place, by one of these, in radians.
_STRAYS = (0.0, 0.035, 0.1, 0.5)


class StemNetwork(nn.Module):
    """Gives each candidate's log odds of being the stem, and of being the blossom end."""

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Sequential(nn.Dropout(0.2), nn.Linear(PLANES * len(ORDERS), 32), nn.ReLU())
        inputs = 32 + PLANES + 2 * len(KINDS) + BODY_CUES
        self.layers = nn.Sequential(
            *(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2))
        )

    def forward(
        self,
        moments: Tensor,
        contrasts: Tensor,
        areas_mm2: Tensor,
        elsewhere_mm2: Tensor,
        body: Tensor,
    ) -> tuple[Tensor, Tensor]:
        seen = [
            self.shape(moments.flatten(1)),
            contrasts.log() + 3.5,
            (torch.cat([areas_mm2, elsewhere_mm2], 1) + 0.5).log() / 2,
        ]
        odds = self.layers(torch.cat([*seen, body], 1))
        return odds[:, 0], odds[:, 1]


def _strayed(candidates: Records, rng: Random) -> Records:
    moved, spread = candidates.copy(), rng.choice(_STRAYS) / np.sqrt(2)
    for axis in ("u", "v"):
        moved[axis] += [rng.gauss(0, spread) for _ in moved]
    return moved


def train_stem(
    examples: Sequence[Example], candidates_of: Callable[[Views], Records], seed: int
) -> bytes:
    """Return the graph. A fruit's candidates compete for each end, and so does "none of them"."""
    rng, inputs, contests = Random(seed), [], []
    ends: list[tuple[bool, bool]] = []
    for original in examples:
        example = original.recoloured(rng)
        candidates = candidates_of(example.views)
        body = body_cues(example.views.poses, _strayed(candidates, rng))
        inputs.append(stem_inputs(example.views, candidates) | {"body": body})
        places = list(range(len(ends), len(ends) + len(candidates)))
        contests += [(places + [-1] * CANDIDATES_A_SIDE)[:CANDIDATES_A_SIDE]] * bool(places)
        ends += [(example.is_stem(one), example.is_blossom(one)) for one in candidates]
    require("stems", sum(stem for stem, _ in ends))
    rows = {
        name: torch.from_numpy(np.concatenate([one[name] for one in inputs])) for name in inputs[0]
    }
    truth, rivals = torch.tensor(ends), torch.tensor(contests)
    torch.manual_seed(seed)
    network = StemNetwork()

    def batch_loss() -> Tensor:
        chosen = rivals[torch.randint(len(rivals), (_BATCH,))]
        odds = torch.stack(
            network(**{name: each[chosen.ravel()] for name, each in rows.items()}), 1
        )
        real = (chosen >= 0)[..., None]
        odds, right = odds.view(*chosen.shape, 2).masked_fill(~real, -1e4), truth[chosen] & real
        odds = torch.cat([odds, torch.zeros_like(odds[:, :1])], 1)
        right = torch.cat([right, ~right.any(1, keepdim=True)], 1)
        return (odds.logsumexp(1) - odds.masked_fill(~right, -1e4).logsumexp(1)).mean()

    fit(network, batch_loss, max(_EPOCHS * len(rivals) // _BATCH, 50), 0.003, 0.1)
    return export(network, {name: each[:1] for name, each in rows.items()}, ["stem", "blossom"])
