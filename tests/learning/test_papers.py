from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from gradingd.errors import InputError
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection
from gradingd.learning import papers
from gradingd.learning.fitting import Fitted
from gradingd.learning.method import Method
from gradingd.learning.network_errors import NetworkErrors
from gradingd.learning.papers import MOMENTS, PaperModels, fisher_discriminant, train_method
from gradingd.vision.cascade import finish
from gradingd.vision.ends import end_odds
from gradingd.vision.model import load_model, save_model
from tests.vision.literal import ball_views, candidate_at, simulated

TRAINING, UNSEEN = range(110), range(110, 150)


@pytest.fixture(scope="module")
def trained():
    return PaperModels([simulated(number) for number in TRAINING], 0, lambda step: None)


@pytest.fixture(scope="module")
def models(trained):
    return {"recce": trained.recce(), "fisher": trained.fisher(), "ingrassia": trained.ingrassia()}


def errors_of(model, numbers):
    errors = NetworkErrors(model)
    for number in numbers:
        errors.add_example(simulated(number))
    return errors


def shape_of(network):
    return len(network.columns), *network.widths


def test_networks_have_the_published_inputs_and_outputs(models):
    recce, fisher, ingrassia = (model.stored for model in models.values())
    assert recce.screen is None
    assert shape_of(recce.histogram)[::2] == shape_of(recce.masks)[::2] == (10, 2)
    assert len(set(recce.stem.columns) & set(MOMENTS)) == len(recce.stem.columns) == 4
    assert (fisher.stem.columns, len(fisher.stem.widths)) == (recce.stem.columns, 1)
    assert shape_of(ingrassia.stem)[:2] == (15, 5)
    assert ingrassia.stem_features == "calyx"


def test_each_method_selects_its_own_configuration(trained, models, monkeypatch):
    monkeypatch.setattr(papers, "PaperModels", lambda *_: trained)
    for name, model in models.items():
        assert train_method(Method(name), [], 0, print).hash == model.hash


def test_first_two_networks_learn_and_the_first_leans_towards_downgrading(models):
    errors = errors_of(models["recce"], UNSEEN)
    views, squares = errors.histogram, errors.defect
    assert views.over / views.bad < 0.1 < views.down / views.good
    assert squares.down / squares.good < 0.03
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


@pytest.mark.parametrize(("defect_output", "is_stem"), [(0.39, True), (0.41, False)])
def test_calyx_network_calls_a_defect_from_0_4(trained, monkeypatch, defect_output, is_stem):
    constant = Fitted((0,), [(np.zeros((1, 1)), np.array([-logit(defect_output)]))])
    monkeypatch.setattr(papers, "fit", lambda *_: constant)
    [odds] = end_odds(trained.ingrassia(), ball_views(), candidate_at(0, 0)).stem
    assert (odds > 0) == is_stem


def test_fishers_line_follows_the_within_class_scatter_and_lies_midway():
    rng, stems = np.random.default_rng(0), (np.arange(600) % 3 == 0).astype(int)
    features = (rng.normal(size=(600, 5)) @ rng.normal(size=(5, 5)) + stems[:, None]).astype("f4")

    scores = fisher_discriminant((0, 1, 3, 4), features, stems)(features)[:, 0]

    four = features[:, [0, 1, 3, 4]].astype(float)
    means = np.array([four[stems == kind].mean(axis=0) for kind in (0, 1)])
    within = (four - means[stems]).T @ (four - means[stems])
    expected = (four - means.mean(axis=0)) @ np.linalg.solve(within, means[1] - means[0])
    np.testing.assert_allclose(scores / scores.std(), expected / expected.std(), atol=1e-4)


def test_fruit_without_blemishes_is_refused():
    sound = [replace(simulated(n), labels=np.minimum(simulated(n).labels, 1)) for n in range(5)]
    with pytest.raises(InputError, match=r"only 0 blemished views.*Record more"):
        train_method(Method.RECCE, sound, 0, lambda step: None)
