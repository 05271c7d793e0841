from dataclasses import replace

import numpy as np
import pytest

from gradingd.config.settings import load_config
from gradingd.control.recipe import REFERENCE_RECIPE
from gradingd.control.recipe_sources import Sources
from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades
from gradingd.perceptron import perceptron_graph
from gradingd.protocol.control import StartLot, Upload
from gradingd.service.parent.line_store import LineStore
from gradingd.vision.model import load_model, with_head
from gradingd.vision.model_header import encode_model
from gradingd.vision.score import FEATURES
from tests.service.running import wait_for


def recipe(best):
    return f'[[grades]]\nname="{best}"\nlane=1\nmax_light_mm2=9\n[[grades]]\nname="rest"\n'


@pytest.fixture
def open_store(tmp_path):
    for name in ("default", "configured"):
        (tmp_path / f"{name}.toml").write_text(recipe(name))
    (tmp_path / "line.toml").write_text('[[lines]]\nnumber=2\nrecipe="configured.toml"')
    config, sources = load_config(tmp_path / "line.toml"), Sources(None, tmp_path / "default.toml")
    return lambda: LineStore(config, sources, tmp_path / "state", tmp_path)


@pytest.fixture
def untried(monkeypatch):
    """A trial takes seconds."""
    monkeypatch.setattr(LineStore, "try_out", lambda *_: True)


def in_force(store):
    rules = store.setup.rules
    return {each.line: (each.lot, rules[each.rules].recipe_text) for each in store.setup.lines}


def test_recipe_of_a_lot_outranks_the_config_until_it_is_reset(open_store, untried, tmp_path):
    store = open_store()
    store.start_lot(StartLot("a", (1, 2), recipe=Upload("r", recipe("given").encode())))
    store.start_lot(StartLot("b", (2,)))
    store.save()
    store = open_store()
    assert in_force(store) == {1: ("a", recipe("given")), 2: ("b", recipe("given"))}

    store.start_lot(StartLot("c", (1, 2), reset=True))
    store.save()
    assert in_force(store) == {1: ("c", recipe("default")), 2: ("c", recipe("configured"))}
    assert not list((tmp_path / "state" / "uploads").iterdir())


def test_one_bad_file_leaves_every_line_as_it_was(open_store, untried, tmp_path):
    store = open_store()
    before = store.setup
    (tmp_path / "default.toml").write_text(recipe("edited"))
    (tmp_path / "configured.toml").write_text("[[grades")
    with pytest.raises(InputError, match=r"configured\.toml"):
        store.reload()
    with pytest.raises(InputError, match=r"^my\.model: this is not a gradingd model"):
        store.start_lot(StartLot("a", (1,), model=Upload("my.model", b"junk")))
    assert store.setup == before

    store.start_lot(StartLot("a", (1,)))
    assert in_force(store) == {1: ("a", recipe("default")), 2: (None, recipe("configured"))}


@pytest.mark.parametrize("text", ["{", '{"version": 2, "lines": {}}', '{"lines": {"0": {}}}'])
def test_damaged_or_newer_state_is_named(open_store, tmp_path, text):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "lines.json").write_text(text)

    with pytest.raises(InputError, match=r"lines\.json: .* Delete the file"):
        open_store()


def test_whole_model_that_a_worker_could_not_load_is_refused(open_store):
    misfit = encode_model(replace(load_model(None).stored, thresholds=()))

    store, request = open_store(), StartLot("a", (1,), model=Upload("my.model", misfit))
    with pytest.raises(InputError, match=r"^my\.model: .*does not fit"):
        wait_for(lambda: not store.is_busy and store.start_lot(request))


def taught_model(best):
    head = perceptron_graph([(np.zeros((FEATURES, 1)), np.zeros(1))], "peel", "score")
    taught = TaughtGrades((best, "rest"), (0.5,))
    return encode_model(with_head(load_model(None), taught, head).stored)


def test_a_lots_taught_model_takes_the_services_recipe_or_is_refused(open_store, untried):
    store = open_store()
    with pytest.raises(InputError, match=r"default, rest, but my\.model was taught sell, rest"):
        store.start_lot(StartLot("a", (1,), model=Upload("my.model", taught_model("sell"))))
    assert 1 not in in_force(store)

    store.start_lot(StartLot("a", (1,), model=Upload("my.model", taught_model("default"))))
    assert in_force(store)[1] == ("a", recipe("default"))


def test_models_own_lanes_apply_where_the_recipe_is_only_the_reference(
    open_store, untried, tmp_path
):
    (tmp_path / "default.toml").write_text(REFERENCE_RECIPE.read_text())
    store = open_store()
    store.start_lot(StartLot("a", (1,), model=Upload("m", taught_model("sell"))))
    store.save()
    assert "sell" in in_force(store)[1][1]

    (tmp_path / "default.toml").write_text(recipe("edited"))
    with pytest.raises(InputError, match="was taught sell"):
        store.reload()
    with pytest.raises(InputError, match=r"line 1's model .* was taught sell.*lines\.json"):
        open_store()


def test_files_give_their_names_unless_they_carry_one(open_store, untried):
    store = open_store()
    model = Upload("/home/ana/navel-2027 é.model", taught_model("given"))
    for line, text in ((1, recipe("given")), (3, 'name = "Export"\n' + recipe("given"))):
        store.start_lot(StartLot("a", (line,), model, Upload("local.toml", text.encode())))
    store.save()
    setup = open_store().setup
    chosen = [setup.rules[each.rules] for each in setup.lines]
    assert [each.recipe_name for each in chosen] == ["local", "configured", "Export"]
    assert chosen[0].model_name == "navel-2027 é"


def test_lot_that_is_named_during_a_trial_is_kept(open_store):
    store = open_store()
    request = StartLot("a", (1,), model=Upload("m", taught_model("default")))
    assert not store.start_lot(request) and 1 not in in_force(store)
    store.name_lot((2,), "meanwhile")
    store.save()
    wait_for(lambda: not store.is_busy and store.start_lot(request))
    assert [lot for lot, _ in in_force(store).values()] == ["a", "meanwhile"]
