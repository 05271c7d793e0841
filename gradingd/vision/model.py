"""A model, ready to run. Its method's steps are chosen once, here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gradingd.atomic import write_atomically
from gradingd.capture.views import Views
from gradingd.errors import InputError
from gradingd.fruit import Measurements, TaughtGrades
from gradingd.network import Network
from gradingd.vision import histogram, masks, stem
from gradingd.vision.colour import GreenRules
from gradingd.vision.defects import DefectRules
from gradingd.vision.model_header import (
    DEFAULT_MODEL,
    FORMAT_VERSION,
    ModelHeader,
    StoredModel,
    decode_model,
    encode_model,
    read_header,
)
from gradingd.vision.score import describe
from gradingd.vision.tiles import CANDIDATE, Steps


@dataclass(frozen=True, slots=True)
class Model:
    """One configuration of the cascade."""

    stored: StoredModel
    hash: str
    steps: Steps
    defect_rules: DefectRules
    green_rules: GreenRules
    head: Network | None  # gives the taught score

    @property
    def taught(self) -> TaughtGrades | None:
        """Return the grades that this model was taught, if any."""
        return self.stored.taught


def _steps(method: str, networks: Mapping[str, Network], limits: Mapping[str, float]) -> Steps:
    if method == "default":
        rules = stem.EndRules(*(limits[name] for name in stem.EndRules._fields))
        return Steps(
            partial(histogram.flag_views, networks["histogram"], limits["sound_below"]),
            partial(masks.find_tiles, networks["masks"], limits["min_tile_cover"]),
            partial(stem.find_candidates, rules),
            partial(stem.remove_ends, networks["stem"], rules),
        )
    # The other methods are imported only for a model that needs them.
    if method == "earlier":
        from gradingd.vision.earlier.steps import earlier_steps

        return earlier_steps(networks, limits)
    from gradingd.vision.papers.steps import paper_steps

    return paper_steps(method, networks, limits)


def _try_out(model: Model) -> None:
    """Run every network on a plain grey view, so that none can first fail on a fruit."""
    views = Views(np.zeros_like(Views.blank(1).buffer))
    views.poses["shape"], views.poses["to_source"] = 36 * np.eye(3), np.eye(2)
    views.pixels[:], views.facing[:], views.area_mm2[:] = 128, 1, 1
    candidate = np.zeros(1, CANDIDATE)
    candidate["facing"] = candidate["areas_mm2"] = 1
    model.steps.flag_views(views)
    model.steps.remove_ends(views, model.steps.find_tiles(views, (0,)), candidate)
    if model.head and not np.isfinite(
        model.head(peel=describe(views, Measurements())[None])["score"].item()
    ):
        raise ValueError("its score is not a number")


def _prepare(header: ModelHeader, name: str) -> Model:
    try:
        stored = header.stored
        if header.version < FORMAT_VERSION:
            from gradingd.vision.earlier.upgrade import upgrade

            stored = upgrade(header)
        networks = {step: Network(graph) for step, graph in stored.networks}
        limits = dict(stored.thresholds)
        if not np.isfinite(list(limits.values())).all():
            raise ValueError("a threshold is not a number")
        model = Model(
            stored,
            header.hash,
            _steps(stored.method, networks, limits),
            DefectRules(*(limits[name] for name in DefectRules._fields)),
            GreenRules(*(limits[name] for name in GreenRules._fields)),
            networks["score"] if stored.taught else None,
        )
        _try_out(model)
    except Exception as error:  # ONNX Runtime's errors have no narrower kind in common
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(
            f"{name}: the model does not fit the cascade: {cause:.200}. Train it again."
        ) from error
    return model


def load_model(path: Path | None) -> Model:
    """Read a model file, or the shipped model."""
    return _prepare(read_header(path), str(path or DEFAULT_MODEL))


def make_model(stored: StoredModel) -> Model:
    """Return freshly trained networks as a model, exactly as their file would give it."""
    return _prepare(decode_model(encode_model(stored), "the new model"), "the new model")


def with_head(base: Model, taught: TaughtGrades, head: bytes, name: str | None = None) -> Model:
    """Return a model's cascade with a taught head, in place of any that it had."""
    networks = tuple((dict(base.stored.networks) | {"score": head}).items())
    return make_model(replace(base.stored, networks=networks, taught=taught, name=name))


def save_model(model: Model, path: Path) -> None:
    """Write a model file whole or not at all, since a service may be about to read it."""
    write_atomically(path, encode_model(model.stored))
