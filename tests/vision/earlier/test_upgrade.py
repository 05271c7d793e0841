"""Formats 1 to 3 are the models that were shipped. Release 0.4.0 trained the two of format 4."""

import hashlib
import lzma
from pathlib import Path

import msgpack
import numpy as np
import pytest

from gradingd.capture.views import Views
from gradingd.errors import InputError
from gradingd.fruit import Measurements, TaughtGrades
from gradingd.inspection import Inspection
from gradingd.vision.cascade import blemished_tiles, finish
from gradingd.vision.model import load_model, save_model
from gradingd.vision.model_header import read_header

SAMPLES = Path(__file__).parents[2] / "samples"


def inspect(model):
    buffer = bytearray(lzma.decompress((SAMPLES / "scarred-views.xz").read_bytes()))
    return finish(model, Views(np.frombuffer(buffer, np.uint8)), Inspection(Measurements()))


@pytest.mark.parametrize(
    ("name", "method", "tiles", "defects_mm2", "stem"),
    [
        ("v1", "earlier", 204, 336.3, (4, 542.4, 546.7)),
        ("v2", "earlier", 207, 393.4, (4, 542.3, 546.7)),
        ("v3", "earlier", 199, 368.5, (4, 542.3, 546.7)),
        ("v4", "ingrassia", 158, 172.2, (2, 870.7, 145.4)),
        ("v4-recce", "recce", 158, 172.6, (4, 542.6, 546.1)),
    ],
)
def test_a_released_model_measures_what_release_0_4_0_did(name, method, tiles, defects_mm2, stem):
    model = load_model(SAMPLES / f"model-{name}.model")

    inspection = inspect(model)

    measured = inspection.measurements
    assert (model.stored.method, len(blemished_tiles(inspection))) == (method, tiles)
    assert measured.light_mm2 + measured.severe_mm2 == pytest.approx(defects_mm2, abs=0.3)
    [found] = [(mark.view, mark.x, mark.y) for mark in measured.marks if mark.kind == "stem"]
    assert found == pytest.approx(stem, abs=0.15)


def test_a_taught_model_keeps_its_grades_and_its_score():
    model = load_model(SAMPLES / "model-v4.model")
    assert model.taught == TaughtGrades(("sell", "juice"), (0.5,))
    assert inspect(model).measurements.score == pytest.approx(3.9503, abs=0.002)


@pytest.mark.parametrize("name", ["v3", "v4"])
def test_an_upgraded_model_is_saved_whole_in_the_present_format(name, tmp_path):
    model = load_model(SAMPLES / f"model-{name}.model")
    save_model(model, tmp_path / "m")
    assert read_header(tmp_path / "m").version == 5
    assert inspect(load_model(tmp_path / "m")) == inspect(model)


@pytest.mark.parametrize(
    "stem",
    [
        {"columns": [15], "widths": [2], "weights": bytes(16)},
        {"columns": [0], "widths": [2], "weights": np.full(4, np.nan, "<f4").tobytes()},
        {"columns": [0], "widths": [4], "weights": bytes(32)},
        {"columns": [0], "widths": [2], "weights": bytes(12)},
        None,
    ],
    ids=["past the calyx features", "not a number", "too many outputs", "too few weights", "none"],
)
def test_a_network_that_does_not_fit_its_step_is_refused(stem, tmp_path):
    kind, fields = msgpack.unpackb(read_header(SAMPLES / "model-v4.model").body)
    body = msgpack.packb([kind, fields | {"stem": stem}])
    digest = hashlib.sha256(body).hexdigest().encode()
    (tmp_path / "m").write_bytes(b"\n".join([b"gradingd model 4", digest, body]))
    with pytest.raises(InputError, match="does not fit"):
        load_model(tmp_path / "m")
