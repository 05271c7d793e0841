from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

pytest.importorskip("torch")

from gradingd.errors import InputError
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection
from gradingd.learning.training import papers
from gradingd.learning.training.method import Method, train_method
from gradingd.learning.training.papers import PaperModels, Samples, fisher_discriminant
from gradingd.network import Network
from gradingd.vision.cascade import finish
from gradingd.vision.model import load_model, save_model
from gradingd.vision.papers.stem import MOMENTS
from scripts.network_errors import NetworkErrors
from tests.vision.literal import simulated

TRAINING, UNSEEN = range(70), range(70, 100)


@pytest.fixture(scope="module")
def trained():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(papers, "_STEPS", 150)
        yield PaperModels([simulated(number) for number in TRAINING], 0, lambda step: None)


@pytest.fixture(scope="module")
def models(trained):
    return {"recce": trained.recce(), "fisher": trained.fisher(), "ingrassia": trained.ingrassia()}


def errors_of(model, numbers):
    errors = NetworkErrors(model)
    for number in numbers:
        errors.add_example(simulated(number))
    return errors


def network_of(model):
    return Network(dict(model.stored.networks)["stem"])


@pytest.mark.parametrize("name", ["recce", "fisher"])
def test_the_stem_step_reads_only_the_four_moments_that_the_search_chose(trained, models, name):
    each_alone = np.eye(len(MOMENTS) + 1, len(MOMENTS), dtype=np.float32)
    *logits, of_none = network_of(models[name])(moments=each_alone)["logits"]
    read = np.flatnonzero(abs(logits - of_none).max(axis=1) > 1e-5)
    assert len(read) == 4 and set(read) == set(trained.moments)


def test_calyx_network_calls_a_defect_from_0_4(trained, monkeypatch):
    def undecided(network, *_, **__):
        network.outputs.weight.data[:], network.outputs.bias.data[:] = 0, 0

    monkeypatch.setattr(papers, "fit", undecided)
    [(defect, stem)] = network_of(trained.ingrassia())(calyx=np.ones((1, 15), "f4"))["logits"]
    assert stem - defect == pytest.approx(logit(0.4))


def test_each_method_gives_its_own_model_and_the_same_one_again(trained, models, monkeypatch):
    monkeypatch.setattr(papers, "PaperModels", lambda *_: trained)
    for name, model in models.items():
        assert train_method(Method(name), [], 0, print).hash == model.hash
        assert model.stored.method == name


def test_first_two_networks_learn_and_the_first_leans_towards_downgrading(models):
    errors = errors_of(models["recce"], UNSEEN)
    views, squares = errors.histogram, errors.defect
    assert views.over / views.bad < 0.1 < views.down / views.good
    assert squares.down / squares.good < 0.08
    assert squares.over / squares.bad < 0.75


@pytest.mark.parametrize(("name", "most"), [("recce", 0.35), ("fisher", 0.35), ("ingrassia", 0.47)])
def test_stem_networks_beat_a_guess(models, name, most):
    stems = errors_of(models[name], TRAINING).stem
    assert (stems.down / stems.good + stems.over / stems.bad) / 2 < most


@pytest.mark.parametrize("name", ["recce", "fisher", "ingrassia"])
def test_a_saved_configuration_runs_in_the_cascade_and_marks_stems(models, name, tmp_path):
    save_model(models[name], tmp_path / "m")
    model = load_model(tmp_path / "m")

    results = [finish(model, simulated(n).views, Inspection(Measurements())) for n in UNSEEN]

    assert all(result.measurements.complete for result in results)
    stems = [sum(mark.kind == "stem" for mark in result.measurements.marks) for result in results]
    assert max(stems) == 1
    assert sum(stems) >= len(UNSEEN) / 5


def test_fishers_line_follows_the_within_class_scatter_and_lies_midway():
    rng, stems = np.random.default_rng(0), (np.arange(600) % 3 == 0).astype(int)
    features = (rng.normal(size=(600, 5)) @ rng.normal(size=(5, 5)) + stems[:, None]).astype("f4")

    network = Network(fisher_discriminant([0, 1, 3, 4], Samples(features, stems)))

    scores = np.diff(network(moments=features)["logits"])[:, 0]
    four = features[:, [0, 1, 3, 4]].astype(float)
    means = np.array([four[stems == kind].mean(axis=0) for kind in (0, 1)])
    within = (four - means[stems]).T @ (four - means[stems])
    expected = (four - means.mean(axis=0)) @ np.linalg.solve(within, means[1] - means[0])
    np.testing.assert_allclose(scores / scores.std(), expected / expected.std(), atol=1e-4)


def test_fruit_without_blemishes_is_refused():
    sound = [replace(simulated(n), labels=np.minimum(simulated(n).labels, 1)) for n in range(5)]
    with pytest.raises(InputError, match=r"only 0 blemished views.*Record more"):
        train_method(Method.RECCE, sound, 0, lambda step: None)
