"""A model, ready to run: the networks of one configuration of the cascade."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades
from gradingd.vision import calyx, histogram, masks, review, score, sectors, stem, summary
from gradingd.vision.model_header import (
    DEFAULT_MODEL,
    ModelHeader,
    StoredModel,
    StoredNetwork,
    decode_model,
    encode_model,
    read_header,
)
from gradingd.vision.network import Network


@dataclass(frozen=True, slots=True)
class Model:
    """See StoredModel for what each network gives."""

    stored: StoredModel
    hash: str
    histogram: Network
    worst: Network | None
    screen: Network | None
    masks: Network
    review: Network | None
    stem: Network
    sectors: Network | None
    head: Network | None

    @property
    def taught(self) -> TaughtGrades | None:
        """Return the grades that this model was taught, if any."""
        return self.stored.taught


def _prepare(header: ModelHeader, name: str) -> Model:
    def network(stored: StoredNetwork, features: int, *outputs: int) -> Network:
        fits = max(stored.columns) < features and (not outputs or stored.widths[-1] in outputs)
        if not fits or not np.isfinite(np.frombuffer(stored.weights, "<f4")).all():
            raise InputError(f"{name}: a network does not fit the cascade. Train the model again.")
        return Network.load(stored, features)

    def pooled(inner: StoredNetwork | None) -> int:
        return 2 * inner.widths[-1] if inner else 0

    stored = header.stored
    stem_features = calyx.FEATURES if stored.stem_features == "calyx" else stem.FEATURES
    reviewed = review.FEATURES if stored.masks.widths[-2:] == (review.HIDDEN, 5) else 0
    return Model(
        stored,
        header.hash,
        network(stored.histogram, histogram.FEATURES + pooled(stored.worst), 2),
        network(stored.worst, histogram.WORST_FEATURES) if stored.worst else None,
        network(stored.screen, summary.SUMMARY, 1) if stored.screen else None,
        network(stored.masks, masks.FEATURES, 2, 5),
        network(stored.review, reviewed, 5, 6) if stored.review else None,
        network(stored.stem, stem_features + pooled(stored.sectors), 1, 2, 3, sectors.STEM_OUTPUTS),
        network(stored.sectors, sectors.FEATURES) if stored.sectors else None,
        network(stored.head, score.FEATURES, 1) if stored.head else None,
    )


def load_model(path: Path | None) -> Model:
    """Read a model file, or the shipped model."""
    return _prepare(read_header(path), str(path or DEFAULT_MODEL))


def make_model(stored: StoredModel) -> Model:
    """Return freshly trained networks as a model, exactly as their file would give it."""
    return _prepare(decode_model(encode_model(stored), "the new model"), "the new model")


def save_model(model: Model, path: Path) -> None:
    """Write a model file whole or not at all, since a service may be about to read it."""
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(encode_model(model.stored))
    partial.replace(path)
