"""The published methods, trained as configurations of the one cascade."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.class_weight import compute_sample_weight

from gradingd.capture.images import Label
from gradingd.capture.views import Floats, Indices, Records
from gradingd.learning import networks
from gradingd.learning.examples import BLEMISHES, Example
from gradingd.learning.fitting import Design, Fitted, as_shares, fit, require
from gradingd.learning.method import Method
from gradingd.learning.networks import Report
from gradingd.learning.search import rank_features, select_four
from gradingd.learning.stems import turned_candidates
from gradingd.vision import calyx, histogram, masks, stem
from gradingd.vision.model import Model, make_model
from gradingd.vision.model_header import StoredModel
from gradingd.vision.zernike import ORDERS

# Recce et al. give no hidden layers, so each network has one, of a size that 2,000 samples allow.
_HIDDEN = (12,)
_DECAY = 0.05
_VIEWS_MISSED = 0.02  # the paper's own bias towards downgrading
# The paper learnt from cut-out samples, among which sound peel is scarcer than on fruit. At full
# weight the network finds only the plainest edges; at this one its down error is near the paper's.
_SOUND_TILE_WEIGHT = 0.25
_SOUND_TILES_KEPT = 0.05
_LIGHT = 1 + BLEMISHES.index(Label.LIGHT)  # among the columns of a tile's cover

# The search's candidates by column. A moment of minor order 0 has no imaginary part.
MOMENTS = {
    stem.moment_column(plane, part, (n, m)): f"{colour} {name} Z({n},{m})"
    for plane, colour in zip(stem.PAPER_PLANES, ("red", "green"), strict=True)
    for part, name in ((stem.REAL, "Re"), (stem.IMAGINARY, "Im"), (stem.MODULUS, "Mod"))
    for n, m in ORDERS
    if n >= 2 and (m or part != stem.IMAGINARY)
}

GREY_LEVELS, SHAPE = tuple(range(calyx.BITS)), (calyx.BITS,)
_CALYX_HIDDEN = (5,)
_CROWDINGS = tuple(range(5, 101, 5))
_DEFECT_THRESHOLD = 0.4


def fisher_discriminant(columns: tuple[int, ...], features: Floats, stems: Indices) -> Fitted:
    """Return Fisher's linear discriminant as a network with no hidden layer."""
    line = LinearDiscriminantAnalysis().fit(features[:, columns].astype(float), stems)
    middle = line.means_.mean(axis=0)
    return Fitted(columns, [(line.coef_.T, -line.coef_ @ middle)])


def _fit_evenly(design: Design, features: Floats, stems: Indices, seed: int) -> Fitted:
    """Weigh stems and defects alike, as the papers' collections hold both in like numbers."""
    return fit(design, features, as_shares(stems, compute_sample_weight("balanced", stems)), seed)


def _side_by_side(left: Fitted, right: Fitted) -> Fitted:
    """Join two networks on the same inputs into one that has the outputs of both."""
    layers = [
        (block_diag(a, b) if depth else np.hstack([a, b]), np.concatenate([a_bias, b_bias]))
        for depth, ((a, a_bias), (b, b_bias)) in enumerate(
            zip(left.layers, right.layers, strict=True)
        )
    ]
    return Fitted(left.columns, layers)


class PaperModels:
    """Trains the published configurations on some fruit. What they share is trained once."""

    def __init__(self, examples: Sequence[Example], seed: int, report: Report) -> None:
        self._examples, self._seed, self._report = examples, seed, report
        report("histogram network")
        design = Design(histogram.PAPER_FEATURES, _HIDDEN, decay=_DECAY)
        self._histogram, _ = networks.train_histogram(design, examples, _VIEWS_MISSED, seed)
        report("mask network")
        self._masks = self._train_masks()

    def recce(self) -> Model:
        """Return the three networks of Recce et al."""
        design = Design(self.moments, _HIDDEN, decay=_DECAY)
        self._report("stem network")
        return self._model(_fit_evenly(design, *self._turned_patches, self._seed))

    def fisher(self) -> Model:
        """Return the same with a linear discriminant on the same four moments."""
        return self._model(fisher_discriminant(self.moments, *self._turned_patches))

    def ingrassia(self, inputs: tuple[int, ...] = GREY_LEVELS + SHAPE) -> Model:
        """Return the same with the calyx network of Ingrassia and Commis."""
        crowding, features, stems = self._calyx_samples
        self._report("calyx network")
        design = Design(inputs, _CALYX_HIDDEN, decay=_DECAY)
        network = _fit_evenly(design, features, stems, self._seed)
        network.shift(math.log(_DEFECT_THRESHOLD / (1 - _DEFECT_THRESHOLD)))
        return self._model(network, crowding)

    @cached_property
    def moments(self) -> tuple[int, ...]:
        """The four columns that the search chose."""
        self._report("search for 4 of 50 Zernike moments")
        (features, stems), columns = self._turned_patches, list(MOMENTS)
        return tuple(columns[k] for k in select_four(features[:, columns], stems))

    def _model(self, third: Fitted, crowding: int = 0) -> Model:
        first, second = self._histogram.stored(), self._masks.stored()
        stored = third.with_two_outputs().stored()
        return make_model(
            StoredModel(first, None, second, stored, "calyx" if crowding else "zernike", crowding)
        )

    def _train_masks(self) -> Fitted:
        """Fit one output to the blemished share of a tile, and one to how much of it is severe."""
        kept = (_SOUND_TILES_KEPT, 0)
        features, cover = networks.tile_samples(self._examples, None, kept, self._seed)
        blemished, light = cover[:, 1:].sum(axis=1), cover[:, _LIGHT]
        severe, marked = blemished - light, blemished > 0
        for name, tiles in (("sound", cover[:, 0]), ("light", light), ("severe", severe)):
            require(f"{name} tiles", np.count_nonzero(tiles))
        design = Design(masks.PAPER_FEATURES, _HIDDEN, decay=_DECAY)
        sound = cover[:, 0] * np.where(marked, 1, _SOUND_TILES_KEPT).astype(np.float32)
        defect = fit(design, features, np.column_stack([sound, blemished]), self._seed)
        defect.shift(math.log(_SOUND_TILES_KEPT / _SOUND_TILE_WEIGHT))
        classes = np.column_stack([light, severe])[marked]
        severity = fit(design, features[marked], classes, self._seed)
        return _side_by_side(defect, severity)

    @cached_property
    def _turned_patches(self) -> tuple[Floats, Indices]:
        rows, stems = [], []
        turned = turned_candidates(self._examples, self._candidates, self._seed)
        for example, candidates, is_stem, move, _ in turned:
            rows.append(stem.zernike_features(example.views, candidates, move(stem.DISCS)))
            stems += is_stem
        return np.concatenate(rows), np.array(stems, int)

    @cached_property
    def _candidates(self) -> Callable[[Example], Records]:
        return partial(
            networks.candidates_of, screen=None, tiles=self._masks.network(masks.FEATURES)
        )

    @cached_property
    def _calyx_samples(self) -> tuple[int, Floats, Indices]:
        """The shape index's best threshold, the candidates' features with it, and the stems."""
        self._report("threshold of the shape index")
        rows, truth = [], []
        for example in self._examples:
            candidates = self._candidates(example)
            rows.append(calyx.calyx_features(example.views, candidates, *_CROWDINGS))
            truth += [example.is_stem(candidate) for candidate in candidates]
        require("stems", sum(truth))
        require("stem-sized defects", len(truth) - sum(truth))
        features, stems = np.concatenate(rows), np.array(truth, int)
        best = int(rank_features(features[:, calyx.BITS :], stems).argmax())
        return _CROWDINGS[best], features.take((*GREY_LEVELS, calyx.BITS + best), axis=1), stems


def train_method(method: Method, examples: Sequence[Example], seed: int, report: Report) -> Model:
    """Return one configuration of the cascade, trained on these examples."""
    if method is Method.DEFAULT:
        return networks.train_networks(examples, seed, report)
    models = PaperModels(examples, seed, report)
    train = {
        Method.RECCE: models.recce,
        Method.FISHER: models.fisher,
        Method.INGRASSIA: models.ingrassia,
    }
    return train[method]()
