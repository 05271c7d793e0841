"""The script that rebuilds the shipped networks, whole but tiny."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gradingd.capture.finder import LOOK_PX
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection
from gradingd.network import Network
from gradingd.vision.cascade import finish
from gradingd.vision.model import load_model
from tests.vision.literal import simulated

SCRIPT = Path(__file__).parents[2] / "scripts" / "train-model"


def test_the_script_writes_a_model_and_a_finder_that_run(tmp_path):
    pytest.importorskip("torch")
    options = ["--size=0.001", "--seed=3", "--out=new.model", "--finder-out=finder.onnx"]

    subprocess.run([sys.executable, SCRIPT, *options], cwd=tmp_path, check=True)

    model, shipped = load_model(tmp_path / "new.model"), load_model(None)
    assert dict(model.stored.networks).keys() == dict(shipped.stored.networks).keys()
    assert dict(model.stored.thresholds).keys() == dict(shipped.stored.thresholds).keys()
    assert finish(model, simulated(1).views, Inspection(Measurements())).measurements.complete
    finder = Network((tmp_path / "finder.onnx").read_bytes())
    assert np.isfinite(finder(picture=np.zeros((1, LOOK_PX, LOOK_PX, 3), np.uint8))["body"]).all()
