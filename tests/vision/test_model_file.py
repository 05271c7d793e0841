import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradingd.errors import InputError
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection
from gradingd.perceptron import perceptron_graph
from gradingd.vision.cascade import finish
from gradingd.vision.model import load_model, make_model
from gradingd.vision.model_header import MAX_MODEL_BYTES, encode_model, read_header
from tests.vision.literal import ball_views

SAMPLE = Path(__file__).parents[1] / "samples" / "model-v4.model"
STORED = load_model(SAMPLE).stored
DATA = encode_model(STORED)
NO_NUMBERS = perceptron_graph([(np.zeros((10, 2)), np.full(2, np.nan))], "responses", "logits")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.model"


def damage(data):
    """Up to four bytes are replaced by up to four others."""
    changes = st.tuples(st.integers(0, len(data)), st.integers(0, 4), st.binary(max_size=4))
    spliced = changes.map(lambda c: data[: c[0]] + c[2] + data[c[0] + c[1] :])
    cut = st.integers(0, len(data)).map(lambda length: data[:length])
    return (spliced | cut).filter(lambda damaged: damaged != data)


@given(damage(DATA))
def test_any_damage_is_refused_by_name(path, damaged):
    path.write_bytes(damaged)
    for read in (read_header, load_model):
        with pytest.raises(InputError, match=r"m\.model: "):
            read(path)


@pytest.mark.parametrize("whole", [SAMPLE.read_bytes(), DATA], ids=["format 4", "format 5"])
@settings(max_examples=60)
@given(data=st.data())
def test_a_wrong_body_with_a_right_checksum_is_refused_or_runs(path, whole, data):
    title, _, body = whole.split(b"\n", 2)
    body = data.draw(damage(body))
    path.write_bytes(b"\n".join([title, hashlib.sha256(body).hexdigest().encode(), body]))
    with suppress(InputError):
        inspection = finish(load_model(path), ball_views(), Inspection(Measurements()))
        assert inspection.measurements.complete


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.replace(b"model 5\n", b"model 6\n"), "has format 6.*Upgrade"),
        (b"", "not a gradingd model"),
        (DATA + bytes(MAX_MODEL_BYTES), "not a gradingd model"),
        (DATA[:-1], "damaged or cut off"),
    ],
    ids=["newer", "empty", "huge", "cut off"],
)
def test_refusals_give_their_cause(path, data, message):
    path.write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_model(path)


@pytest.mark.parametrize(
    "change",
    [
        {"method": "guesswork"},
        {"networks": STORED.networks[1:]},
        {"networks": (*STORED.networks, ("stem", b"no graph"))},
        {"networks": (*STORED.networks, ("stem", dict(STORED.networks)["masks"]))},
        {"networks": (*STORED.networks, ("masks", NO_NUMBERS))},
        {"thresholds": STORED.thresholds[1:]},
        {"thresholds": (*STORED.thresholds, ("sound_below", np.nan))},
    ],
    ids=[
        "method",
        "no network",
        "no graph",
        "wrong graph",
        "diverged",
        "no threshold",
        "not a number",
    ],
)
def test_a_model_that_does_not_fit_the_cascade_is_refused(change):
    with pytest.raises(InputError, match="does not fit"):
        make_model(replace(STORED, **change))
