"""A model of formats 1 to 4, which held bare weights, as one of the present format."""

from dataclasses import dataclass
from itertools import pairwise, product

import msgpack
import numpy as np
from pydantic import NonNegativeInt, TypeAdapter

from gradingd.perceptron import Layer, perceptron_graph
from gradingd.vision import score
from gradingd.vision.colour import GreenRules
from gradingd.vision.model_header import ModelHeader, StoredModel
from gradingd.vision.papers import calyx
from gradingd.vision.papers.stem import MOMENTS
from gradingd.vision.papers.steps import THRESHOLDS

# How many features each step has, and where those of the papers' methods stood among them.
_SCREEN, _WORST, _HISTOGRAM, _MASKS, _REVIEW, _SECTORS, _STEM = 35, 37, 47, 163, 84, 172, 984
_SEGMENT_ERRORS = [15 * plane + segment for plane, segment in product(range(2), range(5))]
_RESPONSES = [67 + 8 * plane + mask for plane, mask in product(range(2), range(5))]
_MOMENTS = range(12, 12 + len(MOMENTS))
_GREEN_BELOW = -11.0  # the colour index of the hue, 67°, by which these models told green
_NEVER = -1e4  # as a logit


@dataclass(frozen=True, slots=True)
class _Weights:
    columns: tuple[NonNegativeInt, ...]  # which of its step's features it reads
    widths: tuple[NonNegativeInt, ...]
    weights: bytes

    def layers(self, features: int) -> list[Layer]:
        """Return the layers, with the first spread over all of the step's features."""
        values, layers = np.frombuffer(self.weights, "<f4"), []
        if not np.isfinite(values).all():
            raise ValueError("a weight is not a number")
        for inputs, width in pairwise((len(self.columns), *self.widths)):
            layer, values = np.split(values, [(inputs + 1) * width])
            layers.append((layer[:-width].reshape(inputs, width), layer[-width:]))
        first = np.zeros((features, self.widths[0]), np.float32)
        first[list(self.columns)] = layers[0][0]
        return [(first, layers[0][1]), *layers[1:]]

    def graph(self, features: int, offered: list[int] | range, reads: str) -> bytes:
        """Return a graph that is offered only some of the features, under this name."""
        (matrix, bias), *rest = self.layers(features)
        if not set(self.columns) <= set(offered):
            raise ValueError(f"a network reads more than the {reads}")
        return perceptron_graph([(matrix[offered], bias), *rest], reads, "logits")


@dataclass(frozen=True, slots=True)
class _Earlier:
    histogram: _Weights
    masks: _Weights
    stem: _Weights
    screen: _Weights | None = None  # the papers' methods have neither this nor the next three
    review: _Weights | None = None
    worst: _Weights | None = None  # these two came with format 2
    sectors: _Weights | None = None
    calyx_crowding: int = 0
    head: _Weights | None = None


def _as_published(old: _Earlier) -> tuple[str, dict[str, bytes]]:
    if old.calyx_crowding:
        method, stem = "ingrassia", old.stem.graph(calyx.FEATURES, range(calyx.FEATURES), "calyx")
    else:
        method = "recce" if len(old.stem.widths) > 1 else "fisher"
        stem = old.stem.graph(_STEM, _MOMENTS, "moments")
    return method, {
        "histogram": old.histogram.graph(_HISTOGRAM, _SEGMENT_ERRORS, "segment_errors"),
        "masks": old.masks.graph(_MASKS, _RESPONSES, "responses"),
        "stem": stem,
    }


def _as_earlier(old: _Earlier, screen: _Weights, review: _Weights) -> tuple[str, dict[str, bytes]]:
    def pooled(inner: _Weights | None) -> int:
        return 2 * inner.widths[-1] if inner else 0

    masks, stem = old.masks.layers(_MASKS), old.stem.layers(_STEM + pooled(old.sectors))
    if old.stem.widths[-1] == 2:  # format 1 knew no blossom end
        stem[-1] = np.insert(stem[-1][0], 1, 0, axis=1), np.insert(stem[-1][1], 1, _NEVER)
    networks = {
        "screen": screen.layers(_SCREEN),
        "worst": old.worst and old.worst.layers(_WORST),
        "histogram": old.histogram.layers(_HISTOGRAM + pooled(old.worst)),
        "masks": masks[:-1],  # the review reads its last hidden layer
        "classes": masks[-1:],
        "review": review.layers(_REVIEW),
        "sectors": old.sectors and old.sectors.layers(_SECTORS),
        "stem": stem,
    }
    return "earlier", {
        name: perceptron_graph(layers, "features", "logits")
        for name, layers in networks.items()
        if layers
    }


def upgrade(header: ModelHeader) -> StoredModel:
    """Return the same networks as ONNX graphs, with the thresholds that were once in the code."""
    old = TypeAdapter(_Earlier).validate_python(msgpack.unpackb(header.body)[1])
    thresholds = THRESHOLDS | GreenRules(_GREEN_BELOW, _GREEN_BELOW, 0.0)._asdict()
    if old.screen and old.review:
        method, networks = _as_earlier(old, old.screen, old.review)
        thresholds["min_tile_cover"] = 0.01  # the review has already said which tiles count
    else:
        method, networks = _as_published(old)
        thresholds["crowding"] = old.calyx_crowding
    if old.head:
        networks["score"] = perceptron_graph(old.head.layers(score.FEATURES), "peel", "score")
    return StoredModel(method, tuple(networks.items()), tuple(thresholds.items()), header.taught)
