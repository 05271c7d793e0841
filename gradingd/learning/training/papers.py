"""Training the published methods, whose steps are in `vision.papers`."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from gradingd.capture.views import Floats, Indices, Records
from gradingd.learning.training.examples import BLEMISHES, Example, require
from gradingd.learning.training.search import rank_features, select_four
from gradingd.learning.training.torch_training import Report, export, fit
from gradingd.network import Network
from gradingd.perceptron import perceptron_graph
from gradingd.vision.colour import GREEN_RULES
from gradingd.vision.model import Model, make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.papers import calyx, histogram, masks, stem
from gradingd.vision.papers.steps import CLEAR_COVER, DEFECT_RULES, STEM_RULES, THRESHOLDS
from gradingd.vision.zernike import DISCS

# Recce et al. give no hidden layers, so each network has one, of a size that 2,000 samples allow.
_HIDDEN, _CALYX_HIDDEN = 12, 5
_STEPS, _BATCH = 400, 2048
_VIEWS_MISSED = 0.02  # the paper's own bias towards downgrading
# The paper learnt from cut-out samples, among which sound peel is scarcer than on fruit. At full
# weight the network finds only the plainest edges; at this one its down error is near the paper's.
_SOUND_TILE_WEIGHT = 0.25
_SOUND_TILES_KEPT = 0.05
_MOST_WHOLE_TILES = 50  # a wholly rotten view says little more than a few of its tiles do
_TURNS = 4  # of each stem and defect

# The search's candidates. A moment of minor order 0 has no imaginary part.
_SEARCHED = [k for k, (_, part, n, m) in enumerate(stem.MOMENTS) if n >= 2 and (m or part != "Im")]
GREY_LEVELS, SHAPE = tuple(range(calyx.BITS)), (calyx.BITS,)
_CROWDINGS = tuple(range(5, 101, 5))
_DEFECT_THRESHOLD = 0.4


class Samples(NamedTuple):
    """Candidates' features, and 1 for those that are the stem."""

    features: Floats
    stems: Indices


class Perceptron(nn.Module):
    """Standardises some columns of a step's features, and gives two logits."""

    def __init__(self, features: Floats, hidden: int, columns: Sequence[int] = ()) -> None:
        super().__init__()
        self.example = torch.from_numpy(features[:1])
        self.columns = torch.tensor(columns or range(features.shape[1]))
        read = torch.from_numpy(features)[:, self.columns]
        self.mean, self.spread = read.mean(0), read.std(0) + 1e-6
        self.hidden, self.outputs = nn.Linear(len(self.columns), hidden), nn.Linear(hidden, 2)

    def forward(self, features: Tensor) -> Tensor:
        scaled = (features[:, self.columns] - self.mean) / self.spread
        logits: Tensor = self.outputs(self.hidden(scaled).relu())
        return logits

    def learn(self, features: Floats, weights: Floats) -> Perceptron:
        """Fit to each sample's weight in each of two classes.

        With four columns, each output answers its own question: no and yes, then no and yes.
        """
        rows, targets = torch.from_numpy(features), torch.tensor(weights, dtype=torch.float32)

        def batch_loss() -> Tensor:
            batch = torch.randint(len(rows), (_BATCH,))
            logits = self.forward(rows[batch])
            if targets.shape[1] == 2:
                chances = logits.log_softmax(1)
            else:
                chances = logsigmoid(torch.stack([-logits, logits], 2)).flatten(1)
            return -(targets[batch] * chances).sum(1).mean()

        fit(self, batch_loss, _STEPS, rate=0.03)
        return self

    def graph(self, reads: str, shift: tuple[float, float] = (0, 0)) -> bytes:
        """Return the graph, with each output's logit raised by so much."""
        self.outputs.bias.data += torch.tensor(shift)
        return export(self, {reads: self.example}, ["logits"])


def fisher_discriminant(columns: Sequence[int], samples: Samples) -> bytes:
    """Return Fisher's linear discriminant as a network with no hidden layer."""
    features, stems = samples
    line = LinearDiscriminantAnalysis().fit(features[:, columns].astype(float), stems)
    matrix = np.zeros((features.shape[1], 2))
    matrix[columns, 1] = line.coef_[0]
    bias = np.array([0, -line.coef_[0] @ line.means_.mean(axis=0)])
    return perceptron_graph([(matrix, bias)], "moments", "logits")


def _train_histogram(examples: Sequence[Example]) -> tuple[bytes, float]:
    """Return the first network, and its threshold on fruit that it has not seen."""
    features = np.concatenate([histogram.histogram_inputs(each.views) for each in examples])
    truth = [
        (each.is_blemished(view), number % 5 == 0)
        for number, each in enumerate(examples)
        for view in range(each.views.count)
    ]
    blemished, held = np.transpose(truth)
    require("sound views", np.count_nonzero(~blemished))
    require("blemished views", np.count_nonzero(blemished))
    network = Perceptron(features, _HIDDEN).learn(features[~held], np.eye(2)[blemished[~held] * 1])
    graph = network.graph("segment_errors")
    logits = Network(graph)(segment_errors=features[held & blemished])["logits"]
    return graph, float(np.quantile(np.diff(logits), _VIEWS_MISSED))


def _train_masks(examples: Sequence[Example], rng: np.random.Generator) -> bytes:
    """Fit one output to the blemished share of a tile, and one to how much of that is severe.

    Tiles fall across blemishes at every offset, so these are the paper's translated samples.
    """
    rows, covers = [], []
    for example in examples:
        views = example.views
        cover = example.whole_cover()[:, 1 : 1 + len(BLEMISHES)].reshape(*views.facing.shape, -1)
        blemished = cover.sum(axis=3)
        whole = _MOST_WHOLE_TILES / (1 + (blemished == 1).sum(axis=(1, 2), keepdims=True))
        kept = np.select([blemished == 0, blemished == 1], [_SOUND_TILES_KEPT, whole], 1)
        places = np.nonzero(views.facing * (rng.random(kept.shape) < kept))
        rows.append(masks.mask_inputs(views, places))
        covers.append(cover[places])
    features, cover = np.concatenate(rows), np.concatenate(covers)
    light, severe = cover[:, 0], cover[:, 1:].sum(axis=1)
    require("light tiles", np.count_nonzero(light))
    require("severe tiles", np.count_nonzero(severe))
    weights = np.column_stack([1 - light - severe, light + severe, light, severe])
    network = Perceptron(features, 2 * _HIDDEN).learn(features, weights)
    return network.graph("responses", (math.log(_SOUND_TILES_KEPT / _SOUND_TILE_WEIGHT), 0))


def _turned(points: Floats, rng: np.random.Generator) -> Floats:
    """Return a patch's points turned, perhaps mirrored, and scaled and shifted a little."""
    angle, flip = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    cos, sin = rng.uniform(0.85, 1.15) * np.array([np.cos(angle), np.sin(angle)])
    turn = np.array([[cos, -sin * flip], [sin, cos * flip]])
    return np.asarray(turn @ points + rng.normal(0, 0.04, (2, 1)), np.float32)


class PaperModels:
    """Trains the published methods on some fruit. What they share is trained once."""

    def __init__(self, examples: Sequence[Example], seed: int, report: Report) -> None:
        self._seed, self._report = seed, report
        torch.manual_seed(seed)
        report("histogram network")
        self._histogram, self._sound_below = _train_histogram(examples)
        report("mask network")
        self._masks = _train_masks(examples, np.random.default_rng(seed))
        network = Network(self._masks)
        self._candidates = [(each, self._find_candidates(network, each)) for each in examples]
        self._stems = np.array(
            [each.is_stem(one) for each, found in self._candidates for one in found], int
        )
        require("stems", np.count_nonzero(self._stems))
        require("stem-sized defects", np.count_nonzero(self._stems == 0))

    def recce(self) -> Model:
        """Return the three networks of Recce et al."""
        network = self._train_stem(self._turned_patches, _HIDDEN, self.moments)
        return self._model("recce", network.graph("moments"))

    def fisher(self) -> Model:
        """Return the same with a linear discriminant on the same four moments."""
        return self._model("fisher", fisher_discriminant(self.moments, self._turned_patches))

    def ingrassia(self, inputs: tuple[int, ...] = GREY_LEVELS + SHAPE) -> Model:
        """Return the same with the calyx network of Ingrassia and Commis."""
        crowding, samples = self._calyx_samples
        lean = math.log(_DEFECT_THRESHOLD / (1 - _DEFECT_THRESHOLD))
        graph = self._train_stem(samples, _CALYX_HIDDEN, inputs).graph("calyx", (0, lean))
        return self._model("ingrassia", graph, crowding=crowding)

    @cached_property
    def moments(self) -> list[int]:
        """The four of `stem.MOMENTS` that the search chose."""
        self._report("search for 4 of 50 Zernike moments")
        features, stems = self._turned_patches
        return [_SEARCHED[k] for k in select_four(features[:, _SEARCHED], stems)]

    @staticmethod
    def _find_candidates(network: Network, example: Example) -> Records:
        views, every = example.views, tuple(range(example.views.count))
        tiles = masks.find_tiles(network, DEFECT_RULES.min_tile_cover, CLEAR_COVER, views, every)
        return stem.find_candidates(STEM_RULES, views, tiles)

    def _train_stem(self, samples: Samples, hidden: int, columns: Sequence[int]) -> Perceptron:
        """Weigh stems and defects alike, as the papers' collections hold both in like numbers."""
        self._report("stem network")
        torch.manual_seed(self._seed)
        features, stems = samples
        weights = np.eye(2)[stems] * compute_sample_weight("balanced", stems)[:, None]
        return Perceptron(features, hidden, columns).learn(features, weights)

    def _model(self, method: str, third: bytes, **more: float) -> Model:
        networks = ("histogram", self._histogram), ("masks", self._masks), ("stem", third)
        limits = THRESHOLDS | {"sound_below": self._sound_below} | GREEN_RULES._asdict() | more
        return make_model(StoredModel(method, networks, tuple(limits.items())))

    @cached_property
    def _turned_patches(self) -> Samples:
        rng = np.random.default_rng(self._seed)
        rows = [
            stem.zernike_inputs(example.views, found, _turned(DISCS, rng))
            for example, found in self._candidates * _TURNS
        ]
        return Samples(np.concatenate(rows), np.tile(self._stems, _TURNS))

    @cached_property
    def _calyx_samples(self) -> tuple[int, Samples]:
        """The shape index's best threshold, and the candidates' features with it."""
        self._report("threshold of the shape index")
        features = np.concatenate(
            [calyx.calyx_features(one.views, found, *_CROWDINGS) for one, found in self._candidates]
        )
        best = int(rank_features(features[:, calyx.BITS :], self._stems).argmax())
        chosen = features.take((*GREY_LEVELS, calyx.BITS + best), axis=1)
        return _CROWDINGS[best], Samples(chosen, self._stems)
