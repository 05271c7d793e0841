import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradingd.errors import InputError
from gradingd.fruit import Measurements, TaughtGrades
from gradingd.inspection import Inspection
from gradingd.vision.cascade import finish
from gradingd.vision.model import load_model, make_model, save_model
from gradingd.vision.model_header import MAX_MODEL_BYTES, read_header
from gradingd.vision.network import store_network
from tests.vision.literal import ball_views

SAMPLE = Path(__file__).parents[1] / "samples" / "model-v1.model"
DATA = SAMPLE.read_bytes()
TITLE, _, BODY = DATA.split(b"\n", 2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.model"


def damage(data):
    """Up to four bytes are replaced by up to four others."""
    changes = st.tuples(st.integers(0, len(data)), st.integers(0, 4), st.binary(max_size=4))
    spliced = changes.map(lambda c: data[: c[0]] + c[2] + data[c[0] + c[1] :])
    cut = st.integers(0, len(data)).map(lambda length: data[:length])
    return (spliced | cut).filter(lambda damaged: damaged != data)


def test_format_1_is_read_whole(path):
    model = load_model(SAMPLE)
    assert model.taught == TaughtGrades(("sell", "juice"), (0.5,))
    assert (model.stored.stem_features, model.stored.calyx_crowding) == ("calyx", 60)
    assert model.stored.histogram == store_network((1,), [(np.array([[2, 3]]), np.array([4, 5]))])
    save_model(model, path)
    assert load_model(path).stored == model.stored


def test_format_2_is_read_whole():
    model = load_model(SAMPLE.with_name("model-v2.model"))
    assert model.stored.worst == store_network((36,), [(np.array([[0.5]]), np.array([0]))])
    assert (model.stored.sectors.columns, model.stored.stem.widths) == ((167,), (3,))
    assert finish(model, ball_views(), Inspection(Measurements())).measurements.complete


def test_format_3_is_read_whole():
    model = load_model(SAMPLE.with_name("model-v3.model"))
    assert (model.stored.sectors.columns, model.stored.stem.widths) == ((171,), (11,))
    assert model.stored.head == store_network((322,), [(np.array([[0]]), np.array([0.25]))])
    assert finish(model, ball_views(), Inspection(Measurements())).measurements.score == 0.25


def test_format_4_is_read_whole():
    model = load_model(SAMPLE.with_name("model-v4.model"))
    assert model.stored.head == store_network((323,), [(np.array([[2]]), np.array([0.25]))])
    green = finish(model, ball_views(), Inspection(Measurements(green_pct=50), flagged_views=()))
    assert green.measurements.score == 1.25


@given(damage(DATA))
def test_any_damage_is_refused_by_name(path, damaged):
    path.write_bytes(damaged)
    for read in (read_header, load_model):
        with pytest.raises(InputError, match=r"m\.model: "):
            read(path)


@settings(max_examples=300)
@given(damage(BODY))
def test_a_wrong_body_with_a_right_checksum_is_refused_or_runs(path, body):
    path.write_bytes(b"\n".join([TITLE, hashlib.sha256(body).hexdigest().encode(), body]))
    with suppress(InputError):
        inspection = finish(load_model(path), ball_views(), Inspection(Measurements()))
        assert inspection.measurements.complete


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.replace(b"model 1\n", b"model 5\n"), "has format 5.*Upgrade"),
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
    ("column", "weight", "outputs"),
    [(15, 1.0, 2), (0, np.nan, 2), (0, 1.0, 4)],
    ids=["past the calyx features", "not a number", "too many outputs"],
)
def test_a_network_that_does_not_fit_its_step_is_refused(column, weight, outputs):
    stem = store_network((column,), [(np.full((1, outputs), weight), np.zeros(outputs))])
    with pytest.raises(InputError, match="does not fit"):
        make_model(replace(read_header(SAMPLE).stored, stem=stem))
